import torch
from torch import nn
from torch.autograd import Variable


class AutoEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(6, 3), nn.Linear(3, 6)

    def forward(self, x):
        code = self.encode(x)
        output = self.decode(code)
        norms = [layer.weight.norm() for layer in (self.encode, self.decode)]
        losses = {"reconstruction": (output - x).pow(2).mean()}
        losses["sparse"] = torch.tensor(code.abs().mean())
        losses["centre"] = x.new_tensor(code.mean(0).pow(2).sum())
        losses["spread"] = Variable((code.std(0) - 1).pow(2).mean())
        losses["cycle"] = nn.Parameter((self.encode(output) - code).pow(2).mean())
        losses["decay"] = 0.01 * torch.as_tensor(norms).sum()
        return losses


model = AutoEncoder()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
for step in range(4):
    parts = model(torch.randn(10, 6))
    total = sum(parts.values())
    optimizer.zero_grad()
    total.backward()
    optimizer.step()
    print(step, total.item(), parts["reconstruction"].item())
