import torch
from torch import nn

from meters import AverageMeter


def train_epoch(model, optimizer, batches):
    meter = AverageMeter()
    for x in batches:
        loss = nn.functional.mse_loss(model(x), x)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        meter.update(loss.detach(), x.size(0))
    return meter


net = nn.Sequential(nn.Linear(6, 2), nn.Linear(2, 6))
result = train_epoch(net, torch.optim.SGD(net.parameters(), lr=0.1), torch.randn(5, 4, 6))
print(result.average().item(), float(result.total.requires_grad))
