import torch
from torch import nn


class Tagger(nn.Module):
    def __init__(self, tag):
        super().__init__()
        self.codes = nn.Sequential(nn.Embedding(4, 3), nn.Tanh())
        code = torch.tensor(tag)
        self.offset = self.codes(code)

    def forward(self, x):
        return x + self.offset


tagger = Tagger(2)
optimizer = torch.optim.SGD(tagger.parameters(), lr=0.1)
for _ in range(4):
    optimizer.zero_grad()
    tagger(torch.randn(8, 3)).pow(2).mean().backward()
    optimizer.step()
