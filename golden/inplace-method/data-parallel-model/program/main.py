import torch
import torch.nn as nn


class Pool(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, 1)

    def forward(self, tokens, padding):
        weights = self.score(tokens).squeeze(-1).softmax(-1)
        weights.masked_fill_(padding, 0.0)
        return torch.einsum("bt,btd->bd", weights, tokens)


model = nn.DataParallel(Pool())
opt = torch.optim.SGD(model.module.parameters(), lr=0.1)
for step in range(3):
    pooled = model(torch.randn(4, 5, 4), torch.rand(4, 5) < 0.3)
    loss = pooled.pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
