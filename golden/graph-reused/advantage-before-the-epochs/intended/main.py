import torch
from torch import nn

actor, critic = nn.Linear(3, 1), nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
optimizer = torch.optim.SGD([*actor.parameters(), *critic.parameters()], lr=0.1)
seen, reward = torch.rand(6, 3), torch.rand(6, 1)
advantage = reward - critic(seen).detach()
for _ in range(3):
    optimizer.zero_grad()
    (actor(seen).sigmoid().log() * -advantage).mean().backward()
    (critic(seen) - reward).pow(2).mean().backward()
    optimizer.step()
