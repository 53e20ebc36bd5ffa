from collections import deque

import torch
import torch.nn as nn
import torch.nn.functional as F

encoder = nn.Linear(5, 3)
opt = torch.optim.SGD(encoder.parameters(), lr=0.1)
bank = deque(maxlen=2)

for step in range(4):
    x = torch.randn(4, 5)
    q = F.normalize(encoder(x), dim=1)
    k = F.normalize(encoder(x + 0.1 * torch.randn_like(x)), dim=1)
    loss = F.cross_entropy(q @ torch.cat([k, *bank]).t() / 0.5, torch.arange(4))
    opt.zero_grad()
    loss.backward()
    opt.step()
    bank.append(k.detach())
