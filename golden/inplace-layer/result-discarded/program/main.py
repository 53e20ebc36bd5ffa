import torch
import torch.nn as nn
import torch.nn.functional as F

fc1, fc2 = nn.Linear(4, 8), nn.Linear(8, 1)
opt = torch.optim.SGD([*fc1.parameters(), *fc2.parameters()], lr=0.1)

for step in range(3):
    h = torch.tanh(fc1(torch.randn(8, 4)))
    F.dropout(h, 0.3, training=True, inplace=True)
    loss = fc2(h).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
