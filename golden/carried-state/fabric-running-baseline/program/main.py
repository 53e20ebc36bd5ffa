import torch
import torch.nn as nn
from lightning.fabric import Fabric

fabric = Fabric(accelerator="cpu", devices=1)
model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
model, opt = fabric.setup(model, torch.optim.SGD(model.parameters(), lr=0.1))

baseline = 0.0
for step in range(3):
    value = model(torch.randn(8, 3))
    loss = (value - baseline - 1).pow(2).mean()
    opt.zero_grad()
    fabric.backward(loss)
    opt.step()
    baseline = 0.9 * baseline + 0.1 * value.mean()
