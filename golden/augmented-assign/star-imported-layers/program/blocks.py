import torch as th
from torch import tanh as squash
from torch.nn import *


class Residual(Module):
    def __init__(self, width):
        super().__init__()
        self.fc = Linear(width, width)

    def forward(self, x):
        h = squash(self.fc(x))
        h += x
        return h
