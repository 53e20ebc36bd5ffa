from dataclasses import dataclass

import torch
from torch import nn


@dataclass
class Config:
    lr: float = 0.1
    max_norm: float = 0.5
    steps: int = 5


def run(cfg):
    model = nn.Linear(6, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=cfg.lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, cfg.steps)
    for step in range(cfg.steps):
        loss = (model(torch.randn(8, 6)) - 5).pow(2).mean()
        loss.backward()
        if cfg.max_norm > 0:
            torch.nn.utils.clip_grad_norm_(model.parameters(), cfg.max_norm)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        print(step, loss.item())


run(Config())
