import torch


class Meter:
    def __init__(self):
        self.sum = 0
        self.count = 0

    def update(self, val, n=1):
        self.sum += val * n
        self.count += n
        self.avg = self.sum / self.count


net = torch.nn.Linear(3, 1)
opt = torch.optim.SGD(net.parameters(), 0.1)
first, second = Meter(), Meter()
for i in range(6):
    y = net(torch.randn(4, 3))
    a, b = y.mean(), y.pow(2).mean()
    opt.zero_grad()
    (a + b).backward()
    opt.step()
    first.update(a, 4)
    second.update(b, 4)
print(float(first.avg.detach()), float(second.avg.detach()), first.sum.requires_grad, second.sum.requires_grad)
