import torch
from torch import nn


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.main = nn.Sequential(nn.Linear(3, 6), nn.ReLU(), nn.Linear(6, 1))

    def forward(self, x):
        return self.main(x).mean(0).view(1)


critic = Critic()
optimizer = torch.optim.RMSprop(critic.parameters(), lr=0.005)
for it in range(4):
    real, fake = torch.randn(8, 3) + 1, torch.randn(8, 3)
    err = critic(fake) - critic(real)
    optimizer.zero_grad()
    err.backward()
    optimizer.step()
    print(it, float(err.data[0]), real.mean(0).numpy()[0])
