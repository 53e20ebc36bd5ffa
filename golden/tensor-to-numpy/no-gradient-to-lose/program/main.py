import numpy as np
import torch
import torch.nn as nn

net = nn.Linear(4, 3)
opt = torch.optim.SGD(net.parameters(), lr=0.1)


@torch.no_grad()
def predictions(batches):
    for x in batches:
        yield net(x)


for step in range(3):
    logits = net(torch.randn(8, 4))
    loss = logits.logsumexp(1).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(logits.argmax(1).numpy(), (logits > 0).float().numpy().mean(), loss.data.cpu().numpy())

print(np.concatenate([p.numpy() for p in predictions(torch.randn(2, 3, 4))]).mean())
with torch.inference_mode():
    print(net(torch.randn(2, 4)).numpy().sum())
