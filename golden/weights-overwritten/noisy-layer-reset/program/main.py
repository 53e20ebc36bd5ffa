import torch
import torch.nn as nn
import torch.nn.functional as F


class NoisyLinear(nn.Module):
    def __init__(self, n_in, n_out):
        super().__init__()
        self.mu = nn.Parameter(torch.randn(n_out, n_in))
        self.sigma = nn.Parameter(torch.full((n_out, n_in), 0.1))
        self.register_buffer("epsilon", torch.randn(n_out, n_in))

    def reset_noise(self):
        self.epsilon.copy_(torch.randn_like(self.epsilon))

    def forward(self, x):
        return F.linear(x, self.mu + self.sigma * self.epsilon)


q = NoisyLinear(3, 2)
opt = torch.optim.SGD(q.parameters(), lr=0.1)
for step in range(3):
    value = q(torch.randn(8, 3))[:, 0]
    with torch.no_grad():
        q.reset_noise()
        target = 1 + 0.9 * q(torch.randn(8, 3)).amax(1)
    loss = F.mse_loss(value, target)
    opt.zero_grad()
    loss.backward()
    opt.step()
