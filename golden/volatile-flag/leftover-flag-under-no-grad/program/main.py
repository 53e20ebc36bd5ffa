import torch
from torch import nn
from torch.autograd import Variable

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
held_out = torch.randn(5, 4)

for epoch in range(3):
    x = Variable(torch.randn(8, 4), volatile=False)
    loss = (model(x) - x[:, :1]).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    probe = Variable(held_out, volatile=True)
    with torch.no_grad():
        error = (model(probe) - probe[:, :1]).abs().mean()
    print(epoch, error.item(), float(error.requires_grad))
