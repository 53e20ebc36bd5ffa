import torch
import torch.nn as nn

trunk, head = nn.Linear(4, 4), nn.Linear(4, 2)
opt = torch.optim.SGD([*trunk.parameters(), *head.parameters()], lr=0.1)

for step in range(3):
    out = head(torch.tanh(trunk(torch.randn(8, 4))))
    main, aux = out[:, 0].pow(2).mean(), out[:, 1].abs().mean()
    main_grad = torch.autograd.grad(main, trunk.weight, retain_graph=True)[0]
    aux_grad = torch.autograd.grad(aux, trunk.weight)[0]
    weight = main_grad.norm() / (aux_grad.norm() + 1e-4)
    opt.zero_grad()
    (main + weight * aux).backward()
    opt.step()
