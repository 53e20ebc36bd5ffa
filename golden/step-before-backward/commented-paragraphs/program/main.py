import torch
from torch import nn

actor = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 3))
critic = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))
slow = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))
actor_opt = torch.optim.SGD(actor.parameters(), lr=0.1)
critic_opt = torch.optim.SGD(critic.parameters(), lr=0.1)

for _ in range(4):
    state = torch.randn(8, 3)
    value, hoped = critic(state), critic(actor(state))

    # The critic follows the slow network.
    critic_loss = (value - slow(state).detach() - 1).pow(2).mean()
    critic_opt.zero_grad()
    critic_loss.backward()
    critic_opt.step()

    # The actor follows the critic.
    actor_loss = -hoped.mean()
    actor_opt.zero_grad()
    actor_loss.backward()
    actor_opt.step()

    with torch.no_grad():
        for old, new in zip(slow.parameters(), critic.parameters()):
            old.lerp_(new, 0.5)
