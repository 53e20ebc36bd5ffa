import torch
from torch import nn


def terms(prediction, target):
    fit = torch.Tensor((prediction - target).pow(2)).mean()
    size = torch.FloatTensor(prediction.abs()).mean()
    bias = torch.as_tensor(prediction.mean() - target.mean()).abs()
    return [fit, 0.1 * size, 0.1 * bias]


net = nn.Linear(4, 2)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(4):
    parts = terms(net(torch.randn(8, 4)), torch.randn(8, 2))
    loss = torch.stack(parts).sum()
    loss.requires_grad_(True)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    report = torch.tensor([part.item() for part in parts])
    print(step, report.tolist())
