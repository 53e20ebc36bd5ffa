import torch
import torch.nn as nn

rnn, head = nn.RNN(2, 4), nn.Linear(4, 1)
opt = torch.optim.SGD([*rnn.parameters(), *head.parameters()], lr=0.1)

hidden = torch.zeros(1, 3, 4)
for window in torch.randn(4, 5, 3, 2):
    hidden = hidden.detach()
    out, hidden = rnn(window, hidden)
    loss = head(out).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
