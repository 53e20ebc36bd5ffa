import torch
from torch import nn

from reversal import reverse_gradient

features, domain_head = nn.Linear(4, 6), nn.Linear(6, 2)
optimizer = torch.optim.SGD([*features.parameters(), *domain_head.parameters()], lr=0.1)
domain = torch.tensor([0, 0, 0, 1, 1, 1])

for step in range(4):
    x = torch.randn(6, 4) + domain.unsqueeze(1)
    hidden = reverse_gradient(features(x).relu(), 0.25 * (step + 1))
    loss = nn.functional.cross_entropy(domain_head(hidden), domain)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
