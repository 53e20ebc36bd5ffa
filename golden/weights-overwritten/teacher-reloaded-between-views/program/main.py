import copy

import torch
import torch.nn as nn
import torch.nn.functional as F

student = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
teacher = copy.deepcopy(student)
opt = torch.optim.SGD(student.parameters(), lr=0.1)

for step in range(3):
    x = torch.randn(8, 3)
    old = teacher(x)
    teacher.load_state_dict(student.state_dict())
    new = teacher(x.flip(1))
    out = student(x)
    loss = F.mse_loss(out, old) + F.mse_loss(out, new)
    opt.zero_grad()
    loss.backward()
    opt.step()
