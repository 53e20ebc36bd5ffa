import torch
import torch.nn as nn

generator = nn.Linear(2, 3)
critic = nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 1))
opt_g = torch.optim.AdamW(generator.parameters(), lr=0.05, fused=True)
opt_c = torch.optim.AdamW(critic.parameters(), lr=0.05, fused=True)

for step in range(3):
    fake = generator(torch.randn(8, 2))
    loss_g = -critic(fake).mean()
    loss_c = critic(fake.detach()).pow(2).mean() + (critic(torch.randn(8, 3)) - 1).pow(2).mean()

    opt_c.zero_grad()
    loss_c.backward()
    opt_c.step()

    opt_g.zero_grad()
    loss_g.backward()
    opt_g.step()
