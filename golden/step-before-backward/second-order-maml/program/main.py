import torch
import torch.nn as nn
import torch.nn.functional as F

net = nn.Linear(3, 1)
opt = torch.optim.Adam(net.parameters(), lr=0.01)

for step in range(3):
    opt.zero_grad()
    for task in range(2):
        x, y = torch.randn(8, 3), torch.randn(8, 1)
        fast = list(net.parameters())
        for _ in range(2):
            inner = F.mse_loss(F.linear(x[:4], *fast), y[:4])
            grads = torch.autograd.grad(inner, fast, create_graph=True)
            fast = [w - 0.1 * g for w, g in zip(fast, grads)]
        F.mse_loss(F.linear(x[4:], *fast), y[4:]).backward()
    opt.step()
