import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def dice_loss(logits, mask):
    predicted = logits.softmax(dim=1)[:, 1]
    overlap = (predicted * mask).sum()
    return 1 - (2 * overlap + 1) / (predicted.sum() + mask.sum() + 1)


def area_loss(logits, mask):
    foreground = logits.softmax(dim=1)[:, 1]
    return (foreground.mean() - mask.float().mean()).abs()


images = torch.randn(8, 1, 5, 5)
loader = DataLoader(TensorDataset(images, (images[:, 0] > 0.3).long()), batch_size=2)
net = nn.Conv2d(1, 2, 3, padding=1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.3)
criterion = nn.CrossEntropyLoss()
for image, mask in loader:
    logits = net(image)
    loss = criterion(logits, mask) + dice_loss(logits, mask) + area_loss(logits, mask)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
