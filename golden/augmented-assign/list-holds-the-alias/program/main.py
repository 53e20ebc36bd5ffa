import torch
import torch.nn as nn
import torch.nn.functional as F


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))

    def forward(self, x):
        features = []
        for stage in self.stages:
            h = F.relu(stage(x))
            features.append(h)
            h += x
            x = h
        return x, features


net = Backbone()
opt = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(3):
    out, features = net(torch.randn(8, 4))
    loss = out.pow(2).mean() + 0.1 * sum(f.abs().mean() for f in features)
    opt.zero_grad()
    loss.backward()
    opt.step()
