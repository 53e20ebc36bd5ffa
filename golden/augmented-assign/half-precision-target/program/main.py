import torch
import torch.nn as nn

gate_net = nn.Linear(4, 4).to(torch.bfloat16)
head = nn.Linear(4, 1).to(torch.bfloat16)
opt = torch.optim.SGD([*gate_net.parameters(), *head.parameters()], lr=0.1)
scale = torch.linspace(0.5, 1.5, 4)

for step in range(3):
    x = torch.randn(8, 4).bfloat16()
    gate = torch.sigmoid(gate_net(x))
    gate *= scale
    loss = head(gate).float().pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
