import torch
import torch.nn as nn

net = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 1))
opt = torch.optim.SGD(net.parameters(), lr=0.1)
activations = []
net[1].register_forward_hook(lambda module, args, output: activations.append(output))

for step in range(3):
    loss = net(torch.randn(8, 4)).pow(2).mean()
    loss = loss + 0.1 * sum(a.abs().mean() for a in activations)
    opt.zero_grad()
    loss.backward()
    opt.step()
    activations.clear()
