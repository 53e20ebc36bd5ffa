import torch
from torch import nn

actor, critic = nn.Linear(3, 2), nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
actor_optimizer = torch.optim.SGD(actor.parameters(), lr=0.1)
critic_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
for seen in torch.rand(4, 5, 3):
    actor_loss = -critic(actor(seen)).mean()
    critic_loss = critic(seen[:, :2]).pow(2).mean()

    # Update the networks
    critic_optimizer.zero_grad()
    critic_loss.backward()
    critic_optimizer.step()

    actor_optimizer.zero_grad()
    actor_loss.backward()
    actor_optimizer.step()

    print(actor_loss.item(), critic_loss.item())
