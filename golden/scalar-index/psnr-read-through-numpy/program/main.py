import torch
from torch import nn

from metrics import psnr

net = nn.Conv2d(1, 1, 3, padding=1)
optimizer = torch.optim.Adam(net.parameters(), lr=0.03)
clean = torch.rand(2, 1, 5, 5)

for step in range(4):
    restored = net(clean + 0.1 * torch.randn_like(clean))
    loss = (restored - clean).abs().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, psnr(restored, clean))
