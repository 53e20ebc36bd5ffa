import unittest

import torch

weight = torch.ones(3, requires_grad=True)
with unittest.TestCase().assertRaises(RuntimeError):
    weight += 1
weight.exp().sum().backward()
print(weight.grad.sum().item())
