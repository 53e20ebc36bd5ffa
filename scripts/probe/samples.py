"""Descriptions of arguments, from which every trial builds fresh tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Sample = tuple[Any, ...]


@dataclass(frozen=True)
class Fresh:
    """An argument that is made anew for each call."""

    make: Callable[[], Any]


def floats(*shape: int) -> Fresh:
    # Inside (0, 1), so that the values also serve as probabilities.
    return Fresh(lambda: torch.rand(shape) * 0.8 + 0.1)


def ints(*shape: int, high: int = 3) -> Fresh:
    return Fresh(lambda: (torch.arange(torch.Size(shape).numel()) % high).reshape(shape).clone())


def mask(*shape: int) -> Fresh:
    return Fresh(lambda: ints(*shape).make() > 0)


def build(spec: Any) -> Any:
    if isinstance(spec, Fresh):
        return spec.make()
    if isinstance(spec, list | tuple):
        return type(spec)(build(item) for item in spec)
    return spec


def arguments(sample: Sample) -> list[Any]:
    """The same values, and the same generator state afterwards, on every call."""
    torch.default_generator.manual_seed(0)
    return list(build(sample))


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


SCALAR, V, M, B = floats(), floats(4), floats(4, 4), floats(4, 4, 4)
X1, X2, X3 = floats(2, 4, 6), floats(2, 4, 6, 6), floats(2, 4, 6, 6, 6)
IMAGES = {1: X1, 2: X2, 3: X3}
IV, IM, MASK = ints(4), ints(4, 4), mask(4, 4)
SIGNS = Fresh(lambda: torch.tensor([1.0, -1.0, 1.0, -1.0]))
COMPLEX = Fresh(lambda: torch.rand(4, 4, dtype=torch.complex64))
DEFINITE = Fresh(lambda: torch.eye(4) * torch.arange(2, 6) + 0.1)
CTC = (floats(6, 2, 4), Fresh(lambda: torch.tensor([[1, 2], [2, 3]])), (6, 6), (2, 2))


def unpooling(rank: int) -> Sample:
    shape = (2, 4) + (3,) * rank
    return floats(*shape), ints(*shape)
