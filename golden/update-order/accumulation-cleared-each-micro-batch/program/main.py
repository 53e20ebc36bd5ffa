import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

ACCUMULATE = 2

data = TensorDataset(torch.randn(24, 5), torch.randint(2, (24,)))
loader = DataLoader(data, batch_size=4, shuffle=True)
model = nn.Linear(5, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9)

for i, (inputs, labels) in enumerate(loader):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(inputs), labels) / ACCUMULATE
    loss.backward()
    if (i + 1) % ACCUMULATE == 0:
        optimizer.step()
    print(i, loss.item())
