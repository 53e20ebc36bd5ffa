import torch
from torch import nn

policy, chosen = nn.Linear(4, 2), []
optimizer = torch.optim.SGD(policy.parameters(), lr=0.1)


def finish_episode():
    optimizer.zero_grad()
    torch.stack(chosen).sum().backward()
    optimizer.step()
    chosen.clear()


for episode in torch.rand(3, 5, 4):
    for seen in episode:
        chosen.append(policy(seen).log_softmax(0)[0])
    finish_episode()
