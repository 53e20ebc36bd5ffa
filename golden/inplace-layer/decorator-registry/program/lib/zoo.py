import torch.nn as nn

MODELS = {}


def register(cls):
    MODELS[cls.__name__] = cls
    return cls


def build(config):
    config = dict(config)
    return MODELS[config.pop("type")](**config)


@register
class GatedMLP(nn.Module):
    def __init__(self, width, p=0.2):
        super().__init__()
        self.gate = nn.Sequential(nn.Linear(width, width), nn.Sigmoid())
        self.drop = nn.Dropout(p, inplace=True)

    def forward(self, x):
        return x * self.drop(self.gate(x))
