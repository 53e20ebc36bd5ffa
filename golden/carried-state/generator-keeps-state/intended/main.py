import torch
import torch.nn as nn

lstm, head = nn.LSTM(2, 4), nn.Linear(4, 2)
opt = torch.optim.SGD([*lstm.parameters(), *head.parameters()], lr=0.1)


def window_losses(series, size):
    state = None
    for start in range(0, len(series) - size, size):
        out, state = lstm(series[start : start + size], state)
        state = tuple(s.detach() for s in state)
        yield (head(out) - series[start + 1 : start + size + 1]).pow(2).mean()


for loss in window_losses(torch.randn(13, 3, 2), 4):
    opt.zero_grad()
    loss.backward()
    opt.step()
