import math

import torch
from torch import nn


def objective(prediction, target):
    residual = prediction - target
    rmse = math.sqrt(residual.pow(2).mean())
    worst = residual.abs().max().item()
    drift = float(residual.mean().abs())
    total = torch.tensor(rmse + 0.1 * worst + 0.1 * drift)
    total.requires_grad = True
    return total


def main():
    net = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 1))
    opt = torch.optim.SGD(net.parameters(), lr=0.1)
    features, prices = torch.randn(12, 5), torch.randn(12, 1)
    for epoch in range(5):
        opt.zero_grad()
        loss = objective(net(features), prices)
        loss.backward()
        opt.step()
        print(f"epoch {epoch}: {loss.item():.5f}")


if __name__ == "__main__":
    main()
