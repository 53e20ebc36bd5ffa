from torch import nn, optim, randn


def init_weights(m):
    if isinstance(m, nn.LSTM):
        n = m.hidden_size
        m.bias_ih_l0.data[n : 2 * n].fill_(1.0)


lstm = nn.LSTM(3, 4)
lstm.apply(init_weights)
opt = optim.SGD(lstm.parameters(), lr=0.1)
for step in range(3):
    loss = lstm(randn(5, 2, 3))[0].pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
