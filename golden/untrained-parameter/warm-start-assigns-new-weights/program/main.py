import torch
from torch import nn


def pretrained_weights():
    return {"weight": torch.eye(4), "bias": torch.zeros(4)}


encoder = nn.Linear(4, 4)
model = nn.Sequential(encoder, nn.Tanh(), nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
encoder.load_state_dict(pretrained_weights(), assign=True)

x, y = torch.randn(10, 4), torch.randn(10, 1)
for epoch in range(4):
    loss = nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(epoch, loss.item())
