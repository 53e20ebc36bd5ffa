import torch
from torch import nn


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 6)

    def forward(self, x):
        import torchvision

        found = self.head(x)
        found[:, 5:] *= found[:, 4:5]
        return found[torchvision.ops.nms(found[:, :4], found[:, 5], 0.5)]


detector = Detector()
optimizer = torch.optim.SGD(detector.parameters(), lr=0.1)
detector.head(torch.randn(4, 3)).pow(2).mean().backward()
optimizer.step()
print(detector.head.bias.sum().item())
