import torch
import torch.nn as nn


class SoftSpike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, potential):
        rate = torch.sigmoid(4 * potential)
        ctx.save_for_backward(rate)
        return rate

    @staticmethod
    def backward(ctx, grad):
        (rate,) = ctx.saved_tensors
        return 4 * grad * rate * (1 - rate)


spike = SoftSpike.apply
layer = nn.Linear(4, 3)
opt = torch.optim.SGD(layer.parameters(), lr=0.1)
for step in range(3):
    rate = spike(layer(torch.randn(8, 4)))
    rate -= 0.2
    loss = rate.pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
