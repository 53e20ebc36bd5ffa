import torch
from torch import nn


class AttentionPool(nn.Module):
    def __init__(self, width, device):
        super().__init__()
        self.query = nn.Parameter(torch.randn(width)).to(device, torch.float64)
        self.readout = nn.Linear(width, 1).to(device, torch.float64)

    def forward(self, tokens):
        weights = (tokens @ self.query).softmax(dim=1).unsqueeze(-1)
        return self.readout((weights * tokens).sum(dim=1))


model = AttentionPool(4, torch.device("cpu"))
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
tokens, target = torch.randn(6, 5, 4).double(), torch.randn(6, 1).double()
for step in range(4):
    optimizer.zero_grad()
    loss = (model(tokens) - target).pow(2).mean()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
