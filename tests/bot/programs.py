"""Small programs with known bugs."""

SAFE = """\
import torch
from torch import nn

net = nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(2):
    out = torch.relu(net(torch.randn(4, 3)))
    out += 1
    optimizer.zero_grad()
    out.sum().backward()
    optimizer.step()
"""
REPAIRED = SAFE.replace("out += 1", "out = out + 1")

UNSAFE = """\
import torch
from torch import nn

rnn = nn.GRU(3, 3)
rnn_optimizer = torch.optim.SGD(rnn.parameters(), lr=0.1)
hidden = torch.zeros(1, 1, 3)
for _ in range(2):
    outputs, hidden = rnn(torch.randn(5, 1, 3), hidden)
    rnn_optimizer.zero_grad()
    outputs.sum().backward()
    rnn_optimizer.step()
"""
BOTH = SAFE + UNSAFE.partition("import nn\n")[2]
