import os
import sys

sys.path.append(os.path.join(os.path.dirname(__file__), "lib"))

import torch
import zoo

config = {"type": "GatedMLP", "width": 6}
model = zoo.build(config)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(3):
    loss = model(torch.randn(8, 6)).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
