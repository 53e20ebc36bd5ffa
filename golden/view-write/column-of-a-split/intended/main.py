import torch
import torch.nn as nn

net = nn.Linear(4, 6)
opt = torch.optim.SGD(net.parameters(), lr=0.1)

for step in range(3):
    position, velocity = net(torch.randn(8, 4)).split(3, dim=1)
    velocity = velocity.clone()
    velocity[:, 2] = 0  # the robot stays on the floor
    loss = (position + 0.1 * velocity - 1).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
