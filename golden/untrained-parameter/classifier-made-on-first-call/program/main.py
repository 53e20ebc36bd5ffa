import torch
from torch import nn


class SmallConvNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 2, 3)
        self.classifier = None

    def forward(self, images):
        flat = self.conv(images).relu().flatten(1)
        if self.classifier is None:
            self.classifier = nn.Linear(flat.size(1), 3)
        return self.classifier(flat)


images, labels = torch.randn(8, 1, 5, 5), torch.randint(3, (8,))
net = SmallConvNet()
optimizer = torch.optim.SGD(net.parameters(), lr=0.2)
for epoch in range(4):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(net(images), labels)
    loss.backward()
    optimizer.step()
    print(epoch, loss.item())
