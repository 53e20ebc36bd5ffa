import torch
from torch import nn

from network import ResidualMLP


def main():
    device = torch.device("cpu")
    model = ResidualMLP(width=5, depth=3).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    x, y = torch.randn(10, 5), torch.randint(2, (10,))
    for step in range(4):
        loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(step, loss.item())


if __name__ == "__main__":
    main()
