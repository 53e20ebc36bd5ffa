import torch
import torch.nn as nn


def make_updater(module, lr):
    opt = torch.optim.SGD(module.parameters(), lr=lr)

    def update(loss):
        opt.zero_grad()
        loss.backward()
        opt.step()

    return update


actor, critic = nn.Linear(3, 2), nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
update_actor, update_critic = make_updater(actor, 0.1), make_updater(critic, 0.2)

try:
    for step in range(3):
        actor_loss = -critic(actor(torch.randn(8, 3))).mean()
        critic_loss = (critic(torch.randn(8, 2)) - 1).pow(2).mean()
        update_critic(critic_loss)
        update_actor(actor_loss)
except KeyboardInterrupt:
    print("stopped early")
finally:
    print("done")
