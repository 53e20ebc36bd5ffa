import torch
from torch import nn

from transfer import move_batch


def main(gpu=None):
    model = nn.Linear(3, 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for step in range(4):
        batch = move_batch({"x": torch.randn(5, 3), "y": torch.randn(5, 1)}, gpu)
        loss = nn.functional.l1_loss(model(batch["x"]), batch["y"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(step, loss.item())


main()
