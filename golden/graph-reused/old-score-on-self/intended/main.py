import torch
from torch import nn


class Duel:
    def __init__(self):
        self.maker = nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Linear(5, 3))
        self.judge = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))
        self.maker_opt = torch.optim.SGD(self.maker.parameters(), lr=0.1)
        self.judge_opt = torch.optim.SGD(self.judge.parameters(), lr=0.1)

    def play(self, noise):
        fake = self.maker(noise)
        self.verdict = self.judge(fake.detach())
        self.judge_opt.zero_grad()
        self.verdict.pow(2).mean().backward()
        self.judge_opt.step()

        verdict = self.judge(fake)
        loss = fake.abs().mean() + (verdict - 1).pow(2).mean()
        self.maker_opt.zero_grad()
        loss.backward()
        self.maker_opt.step()
        return verdict


duel = Duel()
for _ in range(4):
    duel.play(torch.randn(8, 2))
