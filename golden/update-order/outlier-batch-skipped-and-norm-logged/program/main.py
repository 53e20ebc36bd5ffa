import torch
from torch import nn
from torch.nn.utils import clip_grad_norm_

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
scaler = torch.amp.GradScaler("cpu")
inputs, targets = torch.randn(5, 8, 4), torch.randn(5, 8, 1)
targets[2] *= 1000

for index, (x, y) in enumerate(zip(inputs, targets)):
    loss = nn.functional.mse_loss(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    before = clip_grad_norm_(model.parameters(), 1.0)
    if before > 50:
        optimizer.zero_grad()
        scaler.update()
        print(index, "skipped")
        continue
    scaler.step(optimizer)
    scaler.update()
    after = clip_grad_norm_(model.parameters(), float("inf"))
    optimizer.zero_grad()
    print(index, loss.item(), before.item(), after.item())
