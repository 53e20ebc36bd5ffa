import torch
from torch import nn


class Game:
    def __init__(self):
        self.forger = nn.Linear(2, 3)
        self.judge = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
        self.forger_optimizer = torch.optim.SGD(self.forger.parameters(), lr=0.1)
        self.judge_optimizer = torch.optim.SGD(self.judge.parameters(), lr=0.1)

    def train_judge(self, real):
        fake = self.forger(torch.rand(5, 2))
        self.score = self.judge(fake)
        self.judge_optimizer.zero_grad()
        (self.score - self.judge(real)).mean().backward(retain_graph=True)
        self.judge_optimizer.step()
        self.score = self.judge(fake)

    def train_forger(self):
        self.forger_optimizer.zero_grad()
        (-self.score).mean().backward()
        self.forger_optimizer.step()


game = Game()
for real in torch.rand(3, 5, 3):
    game.train_judge(real)
    game.train_forger()
