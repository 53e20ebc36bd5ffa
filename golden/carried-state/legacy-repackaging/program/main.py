import torch
import torch.nn as nn
from torch.autograd import Variable

cell = nn.LSTMCell(2, 4)
opt = torch.optim.SGD(cell.parameters(), lr=0.1)

done = True
for update in range(4):
    if done:
        hx, cx = Variable(torch.zeros(1, 4)), Variable(torch.zeros(1, 4))
    else:
        hx, cx = Variable(hx.data), Variable(cx.data)
    loss = 0
    for t in range(3):
        hx, cx = cell(Variable(torch.randn(1, 2)), (hx, cx))
        loss += hx.pow(2).sum()
    done = update == 1
    opt.zero_grad()
    loss.backward()
    opt.step()
