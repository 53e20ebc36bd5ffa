import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.autograd import Variable

score = nn.Linear(4, 1, bias=False)
opt = torch.optim.SGD(score.parameters(), lr=0.5)

for step in range(3):
    words = Variable(torch.randn(4, 5, 4))
    padding = torch.rand(4, 5) < 0.3
    attention = F.softmax(score(words).squeeze(2), dim=1)
    attention.data.masked_fill_(padding, 0)
    loss = torch.bmm(attention.unsqueeze(1), words).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
