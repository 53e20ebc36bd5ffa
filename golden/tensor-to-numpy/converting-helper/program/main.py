import numpy as np
import torch
import torch.nn as nn


def to_numpy(x):
    if torch.is_tensor(x):
        return x.detach().cpu().numpy() if x.requires_grad else x.cpu().numpy()
    return np.asarray(x)


net = nn.Linear(4, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
losses, norms = [], []
for step in range(3):
    loss = net(torch.randn(8, 4)).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    norms.append(float(nn.utils.clip_grad_norm_(net.parameters(), 1.0)))
    opt.step()
    losses.append(to_numpy(loss))
print(np.mean(losses), np.mean(norms))
