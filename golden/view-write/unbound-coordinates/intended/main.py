import torch
import torch.nn as nn

regressor = nn.Linear(6, 4)
opt = torch.optim.SGD(regressor.parameters(), lr=0.01)


def to_corners(boxes, aspect=1.5):
    cx, cy, w, h = boxes.unbind(-1)
    w = w * aspect
    h = h / aspect
    return torch.stack([cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2], dim=-1)


for step in range(3):
    loss = nn.functional.l1_loss(to_corners(regressor(torch.randn(8, 6))), torch.rand(8, 4))
    opt.zero_grad()
    loss.backward()
    opt.step()
