import torch
from torch import nn

forger = nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Linear(5, 3))
judge = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))
forger_opt = torch.optim.SGD(forger.parameters(), lr=0.1)
judge_opt = torch.optim.SGD(judge.parameters(), lr=0.1)


def learn(forger_loss, judge_loss):
    judge_loss.backward()
    judge_opt.step()

    forger_loss.backward()
    forger_opt.step()


for _ in range(4):
    forger_opt.zero_grad()
    judge_opt.zero_grad()
    fake = forger(torch.randn(8, 2))
    gap = judge(fake.detach()).mean() - judge(torch.randn(8, 3)).mean()
    learn(-judge(fake).mean(), gap)
