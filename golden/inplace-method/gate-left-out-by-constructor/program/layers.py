import torch
import torch.nn.functional as F
from torch import nn


class FeedForward(nn.Module):
    def __init__(self, width, gated=False):
        super().__init__()
        self.inner = nn.Linear(width, width)
        if gated:
            self.gate = nn.Linear(width, width)
        else:
            self.gate = None

    def forward(self, x):
        hidden = F.relu(self.inner(x))
        if self.gate is not None:
            hidden.mul_(self.gate(x))
        return hidden
