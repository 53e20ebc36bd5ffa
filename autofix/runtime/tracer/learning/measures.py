"""Sizes of gradients and marks of weights, for which a GPU has to wait only once."""

from __future__ import annotations

import math
from typing import Any, Iterator

import torch

from ..saves import storage_of
from ..writes import unwatched

_SAMPLE = 32
_plain_dispatch: Any = torch.Tensor.__torch_dispatch__


def readable(tensor: Any) -> torch.Tensor | None:
    """The values that this process holds, if looking at them is harmless."""
    tensor = getattr(tensor, "_local_tensor", tensor)
    if tensor is None or type(tensor).__torch_dispatch__ is not _plain_dispatch:
        return None
    if isinstance(tensor, torch.nn.UninitializedParameter) or tensor.is_meta:
        return None
    if tensor.is_sparse:
        tensor = tensor._values()
    is_number = tensor.is_complex() or (tensor.is_floating_point() and tensor.element_size() > 1)
    # A sharder frees the storage of a tensor that keeps its shape.
    has_values = storage_of(tensor) and tensor.untyped_storage().size() and tensor.numel()
    return tensor if is_number and has_values else None


def norms(tensors: list[Any]) -> list[float | None]:
    """The norm of each tensor, or None for one that is missing or cannot be read."""
    found: list[float | None] = [None] * len(tensors)
    batches: dict[object, dict[int, torch.Tensor]] = {}
    for position, tensor in enumerate(map(readable, tensors)):
        if tensor is not None:
            batches.setdefault((tensor.device, tensor.dtype), {})[position] = tensor
    with unwatched():
        for batch in batches.values():
            for (position, tensor), size in zip(batch.items(), plain_norms(list(batch.values()))):
                # The squares may overflow where the values do not.
                found[position] = tensor.abs().max().item() if math.isinf(size) else size
    return found


def are_plain(tensors: list[Any]) -> bool:
    """Whether `plain_norms` can take them."""
    is_own = all(each is not None and readable(each) is each for each in tensors)
    return is_own and len({(each.device, each.dtype) for each in tensors}) == 1


def plain_norms(tensors: list[Any]) -> list[float]:
    return torch.stack(torch._foreach_norm(tensors)).tolist()


def marks(tensors: list[Any]) -> Iterator[tuple[float, ...] | None]:
    """The norm shows a change to a few values, and the sample a small change to all."""
    for tensor, norm in zip(map(readable, tensors), norms(tensors)):
        if tensor is None or norm is None:
            yield None
        else:
            values = tensor.reshape(-1)
            yield (norm, *values[:: max(len(values) // _SAMPLE, 1)].tolist())


def is_finite(tensor: Any) -> bool:
    values = readable(tensor) if isinstance(tensor, torch.Tensor) else None
    return values is None or bool(values.isfinite().all())
