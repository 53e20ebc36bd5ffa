import torch
from torch import nn


def factorise(ratings, rank=2, steps=5):
    n_users, n_items = ratings.shape
    users = nn.Parameter(torch.randn(n_users, rank))
    items = nn.Parameter(torch.randn(n_items, rank) / rank)
    optimizer = torch.optim.Adam([users, items], lr=0.1)
    for step in range(steps):
        optimizer.zero_grad()
        loss = (users @ items.T - ratings).pow(2).mean()
        loss.backward()
        optimizer.step()
        print(step, loss.item())


if __name__ == "__main__":
    factorise(torch.randint(1, 6, (5, 4)).float())
