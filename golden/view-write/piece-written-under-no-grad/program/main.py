import torch
import torch.nn as nn

offset = nn.Parameter(torch.randn(4, 4))
opt = torch.optim.SGD([offset], lr=0.1)
h = torch.split(offset * 2, 2)[1]
with torch.no_grad():
    h.add_(0.3)
loss = h.pow(2).mean()
loss.backward()
opt.step()
