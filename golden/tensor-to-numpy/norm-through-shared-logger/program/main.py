import importlib

import torch
import torch.nn as nn


class Learner:
    def __init__(self, stats):
        self.net = nn.Linear(4, 1)
        self.opt = torch.optim.SGD(self.net.parameters(), lr=0.1)
        self.stats = stats

    def learn(self):
        loss = self.net(torch.randn(8, 4)).pow(2).mean()
        self.opt.zero_grad()
        loss.backward()
        grad_norm = nn.utils.clip_grad_norm_(self.net.parameters(), 1.0)
        self.opt.step()
        self.stats.add("loss", loss.item())
        self.stats.add("grad_norm", grad_norm)


stats = importlib.import_module("STATS".swapcase()).Stats()
learner = Learner(stats)
for step in range(3):
    learner.learn()
stats.show()
