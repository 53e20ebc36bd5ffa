import numpy as np
import torch
import torch.nn as nn

net = nn.Linear(4, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.1)

for epoch in range(2):
    losses = []
    for x in torch.randn(3, 8, 4):
        loss = net(x).pow(2).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
        losses.append(loss)
    print("epoch", epoch, "loss", np.mean(losses))
