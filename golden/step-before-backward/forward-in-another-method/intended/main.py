import torch
from torch import nn


class Translator:
    def __init__(self):
        self.net = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))
        self.opt = torch.optim.SGD(self.net.parameters(), lr=0.1)

    def translate(self):
        self.out = self.net(self.source)

    def start(self, source):
        self.source = source
        self.translate()

    def update(self):
        self.opt.zero_grad()
        self.out[:, 0].pow(2).mean().backward(retain_graph=True)
        self.opt.step()
        self.translate()

        self.opt.zero_grad()
        self.out[:, 1].abs().mean().backward()
        self.opt.step()


translator = Translator()
for _ in range(4):
    translator.start(torch.randn(8, 3))
    translator.update()
