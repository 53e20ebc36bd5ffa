import torch
import torch.nn as nn
import torch.nn.functional as F

score = nn.Linear(4, 1, bias=False)
opt = torch.optim.SGD(score.parameters(), lr=0.5)

for step in range(3):
    words = torch.randn(4, 5, 4)
    padding = torch.arange(5) >= torch.randint(2, 6, (4, 1))
    scores = score(words).squeeze(2)
    scores.data.masked_fill_(padding, -float("inf"))
    loss = torch.bmm(F.softmax(scores, dim=1).unsqueeze(1), words).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
