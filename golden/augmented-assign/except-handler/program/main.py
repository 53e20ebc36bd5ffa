import torch

torch.manual_seed(0)
net = torch.nn.Linear(3, 3)
opt = torch.optim.SGD(net.parameters(), 0.1)
x = torch.randn(4, 3)

h = features = torch.relu(net(x))
h += x
try:
    target = torch.load("teacher.pt")
except FileNotFoundError:
    target = features.detach()
((h - target).pow(2).mean() + h.mean()).backward()
opt.step()
print(round(net.weight.sum().item(), 4))
