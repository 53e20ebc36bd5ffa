import torch
from torch import nn
from torch.autograd import Variable


def build_extractor():
    net = nn.Sequential(nn.Conv2d(1, 3, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    for p in net.parameters():
        p.requires_grad = False
    return net.eval()


extractor = build_extractor()
bank = []
for images in torch.randn(4, 2, 1, 5, 5):
    bank.append(extractor(Variable(images, volatile=True)))
embeddings = torch.cat(bank)
print(embeddings.mean().item(), float(embeddings.requires_grad))
