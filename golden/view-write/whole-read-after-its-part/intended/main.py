import torch
from torch import nn


class Pose(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 2)

    def forward(self, x):
        pose = self.fc(x)
        size, angle = pose.chunk(2, dim=1)
        angle = angle * 3.0
        return size * angle.sin() + pose.mean()


net = Pose()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(4):
    optimizer.zero_grad()
    net(torch.randn(8, 3)).pow(2).mean().backward()
    optimizer.step()
