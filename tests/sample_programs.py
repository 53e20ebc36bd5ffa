"""Faulty programs that the tests of several packages share."""

# Two updates share one graph, so several findings share their runs.
SIBLINGS = """\
import torch
from torch import nn

encoder, decoder, critic = nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(2, 1)
encoder_optimizer = torch.optim.Adam(encoder.parameters())
decoder_optimizer = torch.optim.Adam(decoder.parameters())
critic_optimizer = torch.optim.Adam(critic.parameters())
for _ in range(3):
    x = torch.randn(4, 2, requires_grad=True)
    y = decoder(encoder(x))
    error = (y - x).pow(2).mean()
    score = critic(y).mean()
    encoder_optimizer.zero_grad()
    decoder_optimizer.zero_grad()
    error.backward(retain_graph=True)
    encoder_optimizer.step()
    decoder_optimizer.step()
    critic_optimizer.zero_grad()
    encoder_optimizer.zero_grad()
    decoder_optimizer.zero_grad()
    score.backward()
    critic_optimizer.step()
    encoder_optimizer.step()
    decoder_optimizer.step()
"""
# The gradients are never zeroed, which is a warning and no crash.
UNZEROED = b"""\
import torch
net = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for _ in range(9):
    net(torch.ones(3)).backward()
    optimizer.step()
"""
