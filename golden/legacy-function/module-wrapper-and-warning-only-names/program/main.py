import torch
from torch import nn


class SwishOp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, beta):
        ctx.save_for_backward(x)
        ctx.beta = beta
        return x * torch.sigmoid(beta * x)

    @staticmethod
    def backward(ctx, grad):
        x, = ctx.saved_variables
        gate = torch.sigmoid(ctx.beta * x)
        return grad * gate * (1 + ctx.beta * x * (1 - gate)), None


class SwishFunction(nn.Module):
    def __init__(self, beta):
        super().__init__()
        self.beta = beta

    def forward(self, x):
        return SwishOp.apply(x, self.beta)


layer, criterion = nn.Linear(4, 2), nn.MSELoss(size_average=False)
nn.init.xavier_uniform(layer.weight)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.05)
for step in range(4):
    loss = criterion(SwishFunction(1.5)(layer(torch.randn(6, 4))), torch.ones(6, 2))
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm(layer.parameters(), 1.0)
    optimizer.step()
    print(step, loss.item())
