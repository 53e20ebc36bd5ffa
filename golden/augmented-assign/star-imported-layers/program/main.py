from blocks import *

net = Sequential(Linear(4, 6), Residual(6), Linear(6, 1))
opt = th.optim.SGD(net.parameters(), lr=0.1)
for step in range(3):
    x = th.randn(8, 4)
    loss = (net(x) - x.sum(1, keepdim=True)).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
