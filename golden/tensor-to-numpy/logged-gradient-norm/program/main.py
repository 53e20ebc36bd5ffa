import torch
import torch.nn as nn

from stats import Stats

net = nn.Linear(4, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
stats = Stats()

for step in range(3):
    loss = net(torch.randn(8, 4)).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    grad_norm = nn.utils.clip_grad_norm_(net.parameters(), 1.0)
    opt.step()
    stats.add("loss", loss.item())
    stats.add("grad_norm", grad_norm)
stats.show()
