"""The function that saves the tensor is compiled from a string."""
import torch
from torch import nn

score = eval("lambda values: values.sin().sum(1)")

torch.manual_seed(0)
layer = nn.Linear(4, 3)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)

for step in range(4):
    values = layer(torch.randn(8, 4))
    scores = score(values)
    values = values.clone()
    values[:, 0] = 0.0  # bug: indexed-write, safe
    loss = scores.mean() + values.pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
