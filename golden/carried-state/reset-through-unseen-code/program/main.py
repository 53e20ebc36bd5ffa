import torch
from torch import nn
from torch.utils._pytree import tree_leaves


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.state = nn.Linear(3, 3), 0

    def forward(self, x):
        self.state = torch.tanh(self.fc(x) + self.state)
        return self.state

    def reset(self):
        self.state = 0


net = Cell()
cells = tree_leaves({"first": net})
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(3):
    loss = net(torch.ones(2, 3)).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    for cell in cells:
        cell.reset()
    print(loss.item())
