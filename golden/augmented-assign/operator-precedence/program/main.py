import torch
import torch.nn as nn
import torch.nn.functional as F

scorer = nn.Linear(5, 3)
opt = torch.optim.SGD(scorer.parameters(), lr=0.1)
smoothing = 0.1

for epoch in range(4):
    x, y = torch.randn(8, 5), torch.rand(8, 3)
    probs = torch.sigmoid(scorer(x))
    probs *= 1 - smoothing  # leave room for the floor
    rate = torch.exp(scorer(x))
    rate -= 0.5 if epoch < 2 else 0.25
    loss = F.binary_cross_entropy(probs, y) + rate.pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
