import torch
from torch import nn
import torch.nn.functional as F

encoder, decoder, codebook = nn.Linear(6, 3), nn.Linear(3, 6), nn.Embedding(5, 3)
modules = nn.ModuleList([encoder, decoder, codebook])
optimizer = torch.optim.Adam(modules.parameters(), lr=0.02)
log_normaliser = torch.tensor(0.9189)

for step in range(5):
    x = torch.randn(8, 6)
    z = encoder(x)
    nearest = codebook(torch.cdist(z, codebook.weight).argmin(dim=1))
    passed = z + (nearest - z).detach()
    nll = 0.5 * F.mse_loss(decoder(passed), x) + log_normaliser
    commitment = torch.tensor(0.0)
    if step >= 2:
        commitment = F.mse_loss(z, nearest.detach())
    loss = nll + F.mse_loss(nearest, z.detach()) + 0.25 * commitment
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
