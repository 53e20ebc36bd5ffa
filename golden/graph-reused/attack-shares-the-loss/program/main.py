import torch
from torch import nn

model = nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    image = torch.rand(8, 3, requires_grad=True)
    clean = model(image).pow(2).mean()
    (direction,) = torch.autograd.grad(clean, image)
    loss = clean + model(image + 0.1 * direction).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
