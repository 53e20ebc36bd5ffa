"""A one-step actor-critic that learns to push a point to the origin.

It has a bug: run it, and torch says that a variable "has been modified by an inplace operation".
"""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
actor = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))
critic = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 1))
actor_optimizer = torch.optim.Adam(actor.parameters(), lr=0.01)
critic_optimizer = torch.optim.Adam(critic.parameters(), lr=0.03)


def update(state, action, reward):
    critic_loss = F.mse_loss(critic(torch.cat([state, action], dim=1)), reward)
    actor_loss = -critic(torch.cat([state, actor(state)], dim=1)).mean()

    # Fit the critic to the rewards.
    critic_optimizer.zero_grad()
    critic_loss.backward()
    critic_optimizer.step()

    # Move the actor towards what the critic likes.
    actor_optimizer.zero_grad()
    actor_loss.backward()
    actor_optimizer.step()


for episode in range(101):
    state = torch.randn(64, 2)
    with torch.no_grad():
        action = actor(state) + 0.3 * torch.randn(64, 2)
    reward = -(state + action).norm(dim=1, keepdim=True)
    update(state, action, reward)
    if episode % 20 == 0:
        print(f"episode {episode:3}  reward {reward.mean().item():.2f}")
