import torch
from torch import nn

policy = nn.Sequential(nn.Linear(3, 2), nn.Softmax(dim=1))
optimizer = torch.optim.Adam(policy.parameters(), lr=0.05)

for episode in range(3):
    actions, rewards = [], []
    for _ in range(4):
        state = torch.randn(1, 3)
        action = policy(state).multinomial(1)
        actions.append(action)
        rewards.append(1.0 if action.item() == int(state[0, 0] > 0) else -1.0)
    for action, reward in zip(actions, rewards):
        action.reinforce(reward)
    optimizer.zero_grad()
    torch.autograd.backward(actions, [None] * len(actions))
    optimizer.step()
    print(episode, sum(rewards))
