import torch
from torch import nn

CELL = "LSTM"

rnn = getattr(nn, CELL)(2, 3, batch_first=True)
optimizer = torch.optim.SGD(rnn.parameters(), lr=0.1)
state = None
for step in range(3):
    output, state = rnn(torch.randn(4, 5, 2), state)
    loss = output.pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(round(loss.item(), 4))
