import torch
from torch import nn


class Calibrated(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.linear = nn.Linear(4, 2)
        self.gain = nn.Parameter((torch.ones(2) * 0.5).to(device))

    def forward(self, x):
        return self.linear(x) * self.gain


device = torch.device("cpu")
checkpoint = Calibrated(device).state_dict()
model = Calibrated(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model.load_state_dict(checkpoint)
model.double()
x, y = torch.randn(8, 4).double(), torch.randn(8, 2).double()
for step in range(4):
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    print(step, loss.item(), model.gain.sum().item())
