import torch
from torch import nn
from torch.distributions import Categorical


def main():
    policy, baseline = nn.Linear(3, 3), nn.Linear(3, 1)
    groups = [{"params": policy.parameters()}, {"params": baseline.parameters(), "lr": 0.1}]
    optimizer = torch.optim.Adam(groups, lr=0.05)
    for episode in range(5):
        context = torch.randn(12, 3)
        dist = Categorical(logits=policy(context))
        arm = dist.sample()
        reward = (arm == context.argmax(dim=1)).float()
        advantage = reward - baseline(context).squeeze(1)
        actor_loss = -(dist.log_prob(arm) * advantage.data).mean()
        loss = actor_loss + 0.5 * advantage.pow(2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(episode, torch.round(loss, decimals=3).item(), reward.mean().item())


if __name__ == "__main__":
    main()
