import torch
from torch import nn

from penalties import gradient_penalty


def train(steps=4, weight=10.0):
    critic = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
    optimizer = torch.optim.RMSprop(critic.parameters(), lr=0.01)
    for step in range(steps):
        real, fake = torch.randn(6, 3) + 2, torch.randn(6, 3)
        distance = critic(fake).mean() - critic(real).mean()
        loss = distance + weight * gradient_penalty(critic, real, fake)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(step, distance.item(), loss.item())


train()
