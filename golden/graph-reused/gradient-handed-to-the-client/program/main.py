import torch
from torch import nn

client, server = nn.Sequential(nn.Linear(4, 4), nn.Tanh()), nn.Linear(4, 1)
optimizer = torch.optim.SGD([*client.parameters(), *server.parameters()], lr=0.1)


def serve(received):
    received.retain_grad()
    server(received).pow(2).mean().backward()
    return received.grad


for batch in torch.rand(3, 5, 4):
    optimizer.zero_grad()
    sent = client(batch)
    sent.backward(serve(sent.clone()))
    optimizer.step()
