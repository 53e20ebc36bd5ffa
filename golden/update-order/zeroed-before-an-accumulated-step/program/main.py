import torch
from accelerate import Accelerator
from torch import nn

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model, optimizer = accelerator.prepare(model, optimizer)
for batch in range(6):
    with accelerator.accumulate(model):
        loss = model(torch.randn(4, 3)).square().mean()
        accelerator.backward(loss)
        optimizer.zero_grad()
        optimizer.step()
    print(loss.item())
