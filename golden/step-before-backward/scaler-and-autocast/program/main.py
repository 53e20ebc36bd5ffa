import torch
import torch.nn as nn
import torch.nn.functional as F

use_amp = False
G, D = nn.Linear(2, 3), nn.Sequential(nn.Linear(3, 4), nn.LeakyReLU(0.2), nn.Linear(4, 1))
opt_G, opt_D = torch.optim.SGD(G.parameters(), lr=0.1), torch.optim.SGD(D.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu", enabled=use_amp)

for step in range(3):
    with torch.autocast("cpu", enabled=use_amp):
        fake = G(torch.randn(8, 2))
        loss_D = F.softplus(D(fake.detach())).mean() + F.softplus(-D(torch.randn(8, 3))).mean()
        loss_G = F.softplus(-D(fake)).mean()

    opt_D.zero_grad()
    scaler.scale(loss_D).backward()
    scaler.unscale_(opt_D)
    nn.utils.clip_grad_norm_(D.parameters(), 1.0)
    scaler.step(opt_D)

    opt_G.zero_grad()
    scaler.scale(loss_G).backward()
    scaler.step(opt_G)
    scaler.update()
