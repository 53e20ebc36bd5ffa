import pickle

import torch
from torch import nn


class AdversarialLoss(nn.Linear):
    def forward(self, fakes, for_discriminator):
        return super().forward(fakes.detach() if for_discriminator else fakes).mean()


generator = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
loss = pickle.loads(pickle.dumps(AdversarialLoss(4, 1)))
optimizer = torch.optim.SGD(generator.parameters(), lr=0.1)
for _ in range(3):
    fakes = generator(torch.randn(2, 4))
    optimizer.zero_grad()
    loss(fakes=fakes, for_discriminator=True).backward()
    loss(fakes=fakes, for_discriminator=False).backward()
    optimizer.step()
    print(fakes.mean().item())
