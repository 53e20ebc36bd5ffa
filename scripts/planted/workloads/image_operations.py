"""One backward pass through each of kornia's differentiable functions on images."""

import inspect
from functools import partial
from typing import Any

import torch

PACKAGE = "kornia"
SETTINGS = {
    "kernel_size": (3, 3),
    "window_size": 3,
    "sigma": (1.0, 1.0),
    "factor": 0.5,
    "gamma": 0.8,
    "alpha": 0.5,
    "size": (8, 8),
    "angle": 30.0,
    "direction": 0.5,
    "sigma_color": 0.1,
    "sigma_space": (1.0, 1.0),
    "max_val": 1.0,
    "kernel": torch.ones(3, 3),
}
"""For the parameters that have no default. Any other is given a second image."""


def through(function: Any) -> Any:
    model, other = torch.nn.Conv2d(3, 3, 1), torch.rand(2, 3, 16, 16)
    _, *rest = inspect.signature(function).parameters.values()
    given = {p.name: SETTINGS.get(p.name, other) for p in rest if p.default is p.empty}
    result = function(model(torch.rand(2, 3, 16, 16)).sigmoid().clone(), **given)
    sum(
        each.square().mean() for each in (result if isinstance(result, tuple) else [result])
    ).backward()
    return model


def workloads() -> dict[str, Any]:
    from kornia import color, enhance, filters, losses, metrics, morphology

    return {
        name: partial(through, function)
        for module in (color, enhance, filters, losses, metrics, morphology)
        for name, function in inspect.getmembers(module, inspect.isfunction)
    }
