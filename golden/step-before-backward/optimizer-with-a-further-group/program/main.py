import sys

import torch
from torch import nn


def train(nets, optimizers):
    mask, task = nets
    mask_opt, task_opt = optimizers
    for _ in range(4):
        loss = task(mask(torch.randn(8, 4))).pow(2).mean()
        task_opt.zero_grad()
        loss.backward(retain_graph=True)
        task_opt.step()

        mask_opt.zero_grad()
        (2 * loss).backward()
        mask_opt.step()


mask, task = nn.Sequential(nn.Linear(4, 4), nn.Tanh()), nn.Linear(4, 1)
mask_opt = torch.optim.SGD(mask.parameters(), lr=0.1)
if "--scale" in sys.argv:
    mask_opt.add_param_group({"params": [nn.Parameter(torch.ones(1))]})
train([mask, task], [mask_opt, torch.optim.SGD(task.parameters(), lr=0.1)])
