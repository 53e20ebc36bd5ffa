import torch
from torch import nn

import estimators

speaker = nn.Linear(4, 5)
optimizer = torch.optim.SGD(speaker.parameters(), lr=0.2)

for step in range(4):
    probs = speaker(torch.randn(8, 4)).softmax(dim=1)
    token = probs.multinomial(1)
    reward = (token % 2 == 0).float()
    loss = estimators.reinforce(probs, token, reward)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item(), reward.mean().item())
