"""One backward pass through each of several layers of normflows."""

from functools import partial
from typing import Any

import torch

PACKAGE = "normflows"


def layer_of(name: str) -> Any:
    from normflows import flows, nets

    mask = torch.tensor([0.0, 1.0, 0.0, 1.0])
    return {
        "affine": lambda: flows.MaskedAffineFlow(mask, nets.MLP([4, 8, 4]), nets.MLP([4, 8, 4])),
        "coupling": lambda: flows.AffineCouplingBlock(nets.MLP([2, 8, 4])),
        "planar": lambda: flows.Planar((4,)),
        "radial": lambda: flows.Radial((4,)),
        "norm": lambda: flows.ActNorm(4),
        "linear": lambda: flows.LULinearPermute(4),
        "masked": lambda: flows.MaskedAffineAutoregressive(4, 8, num_blocks=1),
        "spline": lambda: flows.CoupledRationalQuadraticSpline(4, 1, 8),
    }[name]()


def step(name: str) -> Any:
    import normflows

    model = normflows.NormalizingFlow(normflows.distributions.DiagGaussian(4), [layer_of(name)])
    sample, log_q = model.sample(6)
    (log_q + sample.square().sum(-1)).mean().backward()
    return model


def workloads() -> dict[str, Any]:
    names = ["affine", "coupling", "planar", "radial", "norm", "linear", "masked", "spline"]
    return {name: partial(step, name) for name in names}
