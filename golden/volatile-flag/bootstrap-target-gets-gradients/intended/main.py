import torch
from torch import nn
from torch.autograd import Variable

GAMMA = 0.9
q = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
optimizer = torch.optim.SGD(q.parameters(), lr=0.2)


def learn(state, action, reward, next_state):
    chosen = q(Variable(state)).gather(1, action).squeeze(1)
    with torch.no_grad():
        following = Variable(next_state)
        next_value = q(following).max(1)[0]
    loss = (chosen - (reward + GAMMA * next_value)).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


for step in range(5):
    replay = torch.randn(8, 4), torch.randint(2, (8, 1)), torch.randn(8), torch.randn(8, 4)
    print(step, learn(*replay))
