import torch
from torch import nn

model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(inplace=True), nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
norms = []
model[0].register_full_backward_hook(lambda layer, _, grads: norms.append(grads[0].norm().item()))
for _ in range(2):
    loss = model(torch.randn(5, 3)).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item(), norms[-1])
