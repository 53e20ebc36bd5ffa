import torch
from torch import nn
import torch.nn.functional as F

G, D = nn.Linear(3, 4), nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 1))
g_opt = torch.optim.Adam(G.parameters(), lr=0.01)
d_opt = torch.optim.Adam(D.parameters(), lr=0.01)

for it in range(6):
    real, noise = torch.randn(8, 4) + 1, torch.randn(8, 3)
    on_real = F.softplus(-D(real)).mean()
    on_fake = F.softplus(D(G(noise).detach())).mean()
    d_opt.zero_grad()
    on_real.backward()
    on_fake.backward()
    d_opt.step()
    if it % 2 == 1:
        g_loss = F.softplus(-D(G(noise))).mean()
        g_loss.backward()
        g_opt.step()
        g_opt.zero_grad()
        print(it, on_real.item(), on_fake.item(), g_loss.item())
