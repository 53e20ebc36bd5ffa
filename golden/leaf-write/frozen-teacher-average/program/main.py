import copy

import torch
import torch.nn as nn

student = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2))
teacher = copy.deepcopy(student).requires_grad_(False)
opt = torch.optim.SGD(student.parameters(), lr=0.1)

for step in range(3):
    x = torch.randn(8, 4)
    loss = (student(x + 0.1 * torch.randn_like(x)) - teacher(x)).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    for mean, p in zip(teacher.parameters(), student.parameters()):
        mean.mul_(0.9).add_(p.detach(), alpha=0.1)
