import torch
import torch.nn as nn

trunk = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
heads = nn.ModuleList([nn.Linear(4, 1) for _ in range(3)])
opt = torch.optim.SGD([*trunk.parameters(), *heads.parameters()], lr=0.1)

for step in range(3):
    features = trunk(torch.randn(8, 4))
    opt.zero_grad()
    for i, head in enumerate(heads):
        head(features).pow(2).mean().backward(retain_graph=i < len(heads) - 1)
    opt.step()
