import torch
import torch.nn as nn
from torch.distributions import Normal, kl_divergence

encoder, decoder = nn.Linear(6, 4), nn.Linear(2, 6)
opt = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.01)

for step in range(3):
    x = torch.randn(8, 6)
    mean, log_std = encoder(x).chunk(2, dim=-1)
    std = log_std.exp()
    std += 1e-2
    posterior = Normal(mean, std)
    recon = (decoder(posterior.rsample()) - x).pow(2).mean()
    loss = recon + kl_divergence(posterior, Normal(0.0, 1.0)).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
