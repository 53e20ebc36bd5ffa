import torch
from torch import nn


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key = nn.Linear(4, 4), nn.Linear(4, 4)
        self.cache = torch.zeros(8, 4)

    def forward(self, tokens):
        self.cache[: len(tokens)] = self.key(tokens)
        return self.query(tokens) @ self.cache[: len(tokens)].t()


model = Attention()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for tokens in torch.rand(3, 5, 4):
    optimizer.zero_grad()
    model(tokens).pow(2).mean().backward()
    optimizer.step()
