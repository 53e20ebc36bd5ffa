"""One backward pass through each of several losses of pytorch-metric-learning."""

from functools import partial
from typing import Any

import torch

PACKAGE = "pytorch_metric_learning"
PAIRED = "Angular Circle Contrastive FastAP LiftedStructure MultiSimilarity NCA NTXent SupCon"
CLASSIFYING = "ArcFace CosFace ProxyAnchor SoftTriple"


def step(name: str, *sizes: int) -> Any:
    from pytorch_metric_learning import losses

    criterion = getattr(losses, f"{name}Loss")(*sizes)
    encoder = torch.nn.Linear(5, 6)
    criterion(encoder(torch.randn(12, 5)), torch.arange(12) % 3).backward()
    return torch.nn.ModuleList([encoder, criterion])


def workloads() -> dict[str, Any]:
    paired = {name: partial(step, name) for name in PAIRED.split()}
    return paired | {name: partial(step, name, 3, 6) for name in CLASSIFYING.split()}
