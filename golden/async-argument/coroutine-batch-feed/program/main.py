import asyncio

import torch
from torch import nn


async def batches(count, async_copy=False):
    for _ in range(count):
        await asyncio.sleep(0)
        yield torch.randn(6, 4).to("cpu", non_blocking=async_copy)


async def train():
    model = nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    async for x in batches(4, async_copy=True):
        loss = (model(x) - x).pow(2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(loss.item())


asyncio.run(train())
