"""Which optimizer owns which network is hidden by a round trip through pickle."""
import pickle

import torch
from torch import nn


def build():
    actor, critic = nn.Linear(3, 2), nn.Linear(2, 1)
    optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (actor, critic)]
    return pickle.dumps((actor, critic, *optimizers))


torch.manual_seed(0)
actor, critic, actor_optimizer, critic_optimizer = pickle.loads(build())

for step in range(4):
    actor_loss = -critic(actor(torch.randn(8, 3))).mean()
    critic_loss = (critic(torch.randn(8, 2)) - 1).pow(2).mean()

    critic_optimizer.zero_grad()
    critic_loss.backward()
    critic_optimizer.step()  # bug: step-before-backward, unsafe

    actor_optimizer.zero_grad()
    actor_loss.backward()
    actor_optimizer.step()

    print(step, actor_loss.item(), critic_loss.item())
