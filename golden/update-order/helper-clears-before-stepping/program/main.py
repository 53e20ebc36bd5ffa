import torch
from torch import nn

from engine import apply_update


def main():
    model = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    x, y = torch.randn(12, 4), torch.randn(12, 1)
    for epoch in range(5):
        loss = nn.functional.smooth_l1_loss(model(x), y)
        loss.backward()
        rate = apply_update(optimizer, scheduler)
        print(epoch, loss.item(), rate)


if __name__ == "__main__":
    main()
