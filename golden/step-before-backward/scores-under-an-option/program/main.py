import torch
from torch import nn

maker = nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Linear(5, 3))
judge = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))
maker_opt = torch.optim.SGD(maker.parameters(), lr=0.1)
judge_opt = torch.optim.SGD(judge.parameters(), lr=0.1)


def train(centred):
    for step in range(4):
        real, fake = torch.randn(8, 3), maker(torch.randn(8, 2))
        if centred:
            real_score = judge(real - real.mean())
            fake_score = judge(fake - real.mean())
        else:
            real_score = judge(real)
            fake_score = judge(fake)

        if step < 3:
            judge_opt.zero_grad()
            (fake_score - real_score).mean().backward(retain_graph=True)
            judge_opt.step()

        if step % 2 == 0:
            maker_opt.zero_grad()
            fake_score.neg().mean().backward()
            maker_opt.step()


train(centred=True)
