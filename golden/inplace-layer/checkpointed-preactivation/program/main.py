import torch
import torch.nn as nn
from torch.utils.checkpoint import checkpoint


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.LayerNorm(4), nn.ReLU(inplace=True), nn.Linear(4, 4))

    def forward(self, x):
        out = checkpoint(self.body, x, use_reentrant=False)
        out += x
        return out


net = nn.Sequential(nn.Linear(4, 4), Block(), Block())
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(3):
    loss = net(torch.randn(8, 4)).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
