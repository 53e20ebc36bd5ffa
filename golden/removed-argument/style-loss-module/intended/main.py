import torch
import torch.nn as nn


class ContentLoss(nn.Module):
    def __init__(self, target):
        super(ContentLoss, self).__init__()
        self.target = target.detach()

    def forward(self, input):
        self.loss = (input - self.target).pow(2).mean()
        return input

    def backward(self, retain_variables=True):
        self.loss.backward(retain_graph=retain_variables)
        return self.loss


content = ContentLoss(torch.randn(1, 4))
model = nn.Sequential(nn.Linear(4, 4), content)
image = nn.Parameter(torch.randn(1, 4))
opt = torch.optim.SGD([image], lr=0.1)
for step in range(3):
    opt.zero_grad()
    model(image)
    print(content.backward(retain_variables=False).item())
    opt.step()
