import torch
from torch import nn
from torch.nn.utils import clip_grad_value_

q_net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
optimizer = torch.optim.RMSprop(q_net.parameters(), lr=0.01)


def optimise(state, action, reward, next_state):
    with torch.no_grad():
        expected = reward + 0.95 * q_net(next_state).max(1).values
    loss = nn.functional.huber_loss(q_net(state).gather(1, action).squeeze(1), expected)
    optimizer.zero_grad()
    loss.backward()
    clip_grad_value_(q_net.parameters(), 0.1)
    optimizer.step()
    return loss.item()


for frame in range(4):
    batch = torch.randn(6, 4), torch.randint(2, (6, 1)), torch.randn(6), torch.randn(6, 4)
    print(frame, optimise(*batch))
