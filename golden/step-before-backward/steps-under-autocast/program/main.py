import torch
import torch.nn as nn
import torch.nn.functional as F

G, D = nn.Linear(2, 3), nn.Sequential(nn.Linear(3, 4), nn.ReLU(True), nn.Linear(4, 1))
opt_G, opt_D = torch.optim.SGD(G.parameters(), lr=0.1), torch.optim.SGD(D.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu")

for step in range(3):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        fake = G(torch.randn(8, 2))
        loss_D = F.softplus(D(fake.detach())).mean()
    opt_D.zero_grad()
    scaler.scale(loss_D).backward()
    scaler.step(opt_D)

    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss_G = F.softplus(-D(fake)).mean()
    opt_G.zero_grad()
    scaler.scale(loss_G).backward()
    scaler.step(opt_G)
    scaler.update()
