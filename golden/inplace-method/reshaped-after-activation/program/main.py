import torch
from torch import nn


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.value = nn.Linear(3, 4), nn.Linear(3, 4)

    def forward(self, x):
        gate = torch.sigmoid(self.gate(x))
        gate.unsqueeze_(0)
        value = torch.tanh(self.value(x))
        value.t_()
        return (gate @ value).sum() / value.size(0)


model = Pair()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    loss = model(torch.randn(5, 3))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
