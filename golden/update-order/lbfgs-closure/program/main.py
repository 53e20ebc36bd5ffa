import torch
from torch import nn


class CurveFitter:
    def __init__(self):
        self.net = nn.Sequential(nn.Linear(1, 6), nn.Tanh(), nn.Linear(6, 1))
        self.optimizer = torch.optim.LBFGS(self.net.parameters(), lr=0.3, max_iter=3)

    def fit(self, x, y, rounds):
        def closure():
            self.optimizer.zero_grad()
            loss = (self.net(x) - y).pow(2).mean()
            loss.backward()
            return loss

        for index in range(rounds):
            print(index, self.optimizer.step(closure).item())


grid = torch.linspace(-2, 2, 12).unsqueeze(1)
CurveFitter().fit(grid, grid.sin(), rounds=3)
