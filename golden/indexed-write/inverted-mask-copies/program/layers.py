from torch import nn


class Router(nn.Module):
    def __init__(self, width, padding):
        super().__init__()
        self.padding = padding
        self.inner = nn.Linear(width, width)

    def forward(self, x, tokens):
        is_padding = tokens == self.padding
        hidden = self.inner(x)
        words = hidden[~is_padding]
        hidden[~is_padding] += words * words
        return hidden
