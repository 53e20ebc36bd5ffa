import torch
from torch import nn


class Judge(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, 1)

    def forward(self, left, right):
        return self.score(torch.cat([left, right.tanh()], 1))


writer, judge = nn.Sequential(nn.Linear(3, 2), nn.Sigmoid()), Judge()
writer_optimizer = torch.optim.SGD(writer.parameters(), lr=0.1)
judge_optimizer = torch.optim.SGD(judge.parameters(), lr=0.1)
for text in torch.rand(4, 5, 3):
    lengths = writer(text)

    judge_optimizer.zero_grad()
    judge(lengths, lengths).pow(2).mean().backward()
    judge_optimizer.step()

    writer_optimizer.zero_grad()
    loss = (lengths - 1).pow(2).mean()
    loss.backward()
    writer_optimizer.step()
    print(loss.item())
