import torch
from torch import nn


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.pools = [nn.AvgPool1d(k, stride=1, padding=k // 2) for k in (1, 3, 5)]
        self.mix = nn.Conv1d(3, 1, 1)

    def forward(self, signal):
        scales = torch.cat([pool(signal) for pool in self.pools], dim=1)
        return nn.Tanh()(self.mix(scales))


model = Denoiser()
features = nn.Sequential(nn.Conv1d(1, 4, 3), nn.ReLU()).eval()
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
wave = torch.linspace(0, 6, 16).sin().view(1, 1, 16)
for step in range(4):
    restored = model(wave + 0.2 * torch.randn_like(wave))
    loss = (features(restored) - features(wave)).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
