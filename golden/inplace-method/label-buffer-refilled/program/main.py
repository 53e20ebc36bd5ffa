import torch
import torch.nn as nn

netD = nn.Sequential(nn.Linear(3, 1), nn.Sigmoid(), nn.Flatten(0))
opt = torch.optim.SGD(netD.parameters(), lr=0.1)
criterion = nn.BCELoss()
label = torch.empty(8)

for step in range(3):
    label.fill_(1)
    err_real = criterion(netD(torch.randn(8, 3) + 1), label)
    label.fill_(0)
    err_fake = criterion(netD(torch.randn(8, 3)), label)
    opt.zero_grad()
    (err_real + err_fake).backward()
    opt.step()
