import torch
import torch.nn.functional as F
from torch import nn

ACTIVATIONS = {"relu": F.relu, "silu": F.silu}


class FeedForward(nn.Module):
    def __init__(self, width, activation="relu"):
        super().__init__()
        self.inner = nn.Linear(width, width)
        self.activation = ACTIVATIONS[activation]
        if activation == "silu":
            self.gate = nn.Linear(width, width)
        else:
            self.gate = None

    def forward(self, x):
        hidden = self.activation(self.inner(x))
        if self.gate is not None:
            hidden.mul_(self.gate(x))
        return hidden
