import torch
import torch.nn as nn

offset = nn.Parameter(torch.randn(4, 4))
opt = torch.optim.SGD([offset], lr=0.1)
for step in range(2):
    x = torch.randn(4, 4)
    h = offset
    h += x
    loss = h.pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
