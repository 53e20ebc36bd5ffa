import numpy as np
import torch
import torch.nn as nn

net = nn.Sequential(nn.Linear(4, 3), nn.Softmax(dim=1))
opt = torch.optim.SGD(net.parameters(), lr=0.1)
usage, history, shapes, total = np.zeros(3), [], (), 0

for step in range(3):
    probs = net(torch.randn(8, 4))
    usage += probs.detach().numpy().sum(0)
    history += [probs.argmax(1)]
    shapes += (probs.shape,)
    loss = 0
    for k in range(3):
        loss += -probs[:, k].log().mean()
    total += loss.item()
    opt.zero_grad()
    loss.backward()
    opt.step()
print(usage.tolist(), total)
