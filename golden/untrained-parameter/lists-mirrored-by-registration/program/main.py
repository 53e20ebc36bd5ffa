import torch
from torch import nn


class Hourglass(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.down, self.up = [], []
        for i in range(2):
            down, up = nn.Linear(width, width), nn.Linear(width, width)
            self.add_module(f"down{i}", down)
            setattr(self, f"up{i}", up)
            self.down.append(down)
            self.up.append(up)
        self.tail_layers = [nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)]
        self.tail = nn.Sequential(*self.tail_layers)

    def forward(self, x):
        for layer in self.down + self.up:
            x = torch.tanh(layer(x))
        return self.tail(x)


model = Hourglass()
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for step in range(4):
    loss = (model(torch.randn(6, 4)) - 1).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
