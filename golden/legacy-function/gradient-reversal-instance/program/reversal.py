from torch.autograd import Function


class Reversal(Function):
    def __init__(self, strength):
        self.strength = strength

    def forward(self, x):
        return x.view_as(x)

    def backward(self, grad):
        return -self.strength * grad


def reverse_gradient(x, strength):
    return Reversal(strength)(x)
