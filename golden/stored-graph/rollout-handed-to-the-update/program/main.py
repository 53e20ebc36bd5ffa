import torch
from torch import nn

policy = nn.Linear(4, 3)
optimizer = torch.optim.SGD(policy.parameters(), lr=0.1)


def roll_out(seen):
    return {"seen": seen, "old": policy(seen).log_softmax(1)}


def update(batch):
    for _ in range(2):
        ratio = (policy(batch["seen"]).log_softmax(1) - batch["old"]).exp()
        optimizer.zero_grad()
        ratio[:, 0].mean().backward()
        optimizer.step()


for seen in torch.rand(3, 5, 4):
    update(roll_out(seen))
