import importlib

import torch

router = importlib.import_module("layers").Router(3, padding=0)
optimizer = torch.optim.SGD(router.parameters(), lr=0.1)
router(torch.randn(4, 3), torch.tensor([5, 7, 0, 0])).sum().backward()
optimizer.step()
