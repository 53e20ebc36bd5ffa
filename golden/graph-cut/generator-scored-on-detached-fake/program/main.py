import torch
from torch import nn

gen = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 4))
disc = nn.Sequential(nn.Linear(4, 8), nn.LeakyReLU(0.2), nn.Linear(8, 1))
opt_g = torch.optim.Adam(gen.parameters(), lr=0.05, betas=(0.5, 0.999))
opt_d = torch.optim.Adam(disc.parameters(), lr=0.05, betas=(0.5, 0.999))
bce, l1 = nn.BCEWithLogitsLoss(), nn.L1Loss()
ones, zeros = torch.ones(8, 1), torch.zeros(8, 1)

for it in range(4):
    sketch = torch.randn(8, 4)
    photo = sketch.flip(1) + 1
    fake = gen(sketch)

    opt_d.zero_grad()
    loss_d = bce(disc(photo), ones) + bce(disc(fake.detach()), zeros)
    loss_d.backward()
    opt_d.step()

    opt_g.zero_grad()
    fooled = bce(disc(fake.detach()), ones)
    loss_g = fooled + 0.05 * l1(fake, photo)
    loss_g.backward()
    opt_g.step()
    print(it, loss_d.item(), loss_g.item())
