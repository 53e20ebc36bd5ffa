import numpy as np
import torch
import torch.nn as nn

policy = nn.Linear(2, 2)
opt = torch.optim.SGD(policy.parameters(), lr=0.1)
position = np.ones(2, dtype=np.float32)

for step in range(3):
    state = torch.tensor(position)
    action = policy(state)
    position = position + 0.1 * np.asarray(action)
    loss = (state + action).pow(2).sum()
    opt.zero_grad()
    loss.backward()
    opt.step()
print(position.tolist())
