import torch
from torch import nn


class Quantiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("codes", torch.rand(3))
        self.register_buffer("total", torch.rand(3))

    def forward(self, latent):
        distance = (latent - self.codes).pow(2).mean()
        self.total = 0.9 * self.total + 0.1 * latent.sum(0).detach()
        self.codes = self.total / 8
        return distance


encoder, quantiser = nn.Linear(5, 3), Quantiser()
optimizer = torch.optim.SGD(encoder.parameters(), lr=0.1)
for batch in torch.rand(4, 8, 5):
    optimizer.zero_grad()
    quantiser(encoder(batch)).backward()
    optimizer.step()
print(quantiser.total.requires_grad)
