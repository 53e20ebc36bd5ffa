import torch

torch.manual_seed(0)
net = torch.nn.Linear(3, 3)
opt = torch.optim.SGD(net.parameters(), 0.1)
x = torch.randn(4, 3)

h = torch.sigmoid(net(x))
first = h[:, 0].reshape(-1, 1)
h *= 10
((first - 1).pow(2).mean() + h.mean()).backward()
opt.step()
print(round(net.weight.sum().item(), 4))
