"""What the probes cannot observe on a CPU with a current torch. It is read from torch's source.

The sources are `derivatives.yaml`, `Functions.h` of each release, and `ATen/autocast_mode.h`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from autofix.libraries import tables
from autofix.libraries.tables import Spec

Saves = Mapping[str, tuple[str, ...]]

_RECURRENT = ("input", "hx", "result", "weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")
_CELL = ("hx", "bias_ih", "bias_hh")
_ON_A_GPU: dict[str, Saves] = {
    **{name: dict.fromkeys(("input", "hx", "weights"), _RECURRENT) for name in ("GRU", "RNN")},
    **{name: dict.fromkeys(("input", "hx", "weights"), _CELL) for name in ("GRUCell", "LSTMCell")},
}
"""What cuDNN and the fused cells save in addition to the table's entry."""
_FUSED_ATTENTION: Saves = dict.fromkeys(
    ("query", "key", "value"), ("query", "key", "value", "result")
)

_INPUT: Saves = {"input": ("input",)}
_RESULT: Saves = {"input": ("result",)}
_BEFORE: dict[tuple[int, int], dict[str, Saves]] = {
    (2, 0): {
        "unfold": _INPUT,
        "embedding": {"weight": ("weight",)},
        "Embedding": {"weights": ("weight",)},
    },
    (1, 8): {
        **dict.fromkeys(("relu", "softmax", "log_softmax", "Softmax", "LogSoftmax"), _INPUT),
        **dict.fromkeys(("elu", "celu", "softplus", "Softplus"), _RESULT),
        "stack": {"tensors": ("tensors",)},
    },
}
"""What 1.13 and 1.7 save, taken to hold for all that is older."""
_SAVED_INSTEAD = ("relu", "elu", "celu")
DDP_KEEPS_VERSIONS = (2, 12)
"""Up to 2.11, DistributedDataParallel's broadcast of the buffers counts as a write."""
BACKWARD_TAKES_INPUTS = (1, 8)
"""The first release in which `backward` has the argument `inputs`."""
ZERO_GRAD_GIVES_NONE = (2, 0)
"""Before this release, `zero_grad` fills the gradients with zeros unless it is told otherwise."""

FLOAT32_UNDER_CUDA_AUTOCAST = frozenset(
    {"acos", "asin", "cosh", "erfinv", "exp", "expm1", "log", "log10", "log2", "log1p", "pow"}
    | {"reciprocal", "rsqrt", "sinh", "tan", "softplus", "layer_norm", "rms_norm", "group_norm"}
    | {"cosine_similarity", "nll_loss", "kl_div", "l1_loss", "smooth_l1_loss", "huber_loss", "dist"}
    | {"mse_loss", "binary_cross_entropy_with_logits", "pdist", "cdist", "renorm", "logsumexp"}
    | {"prod", "softmax", "log_softmax", "cumprod", "cumsum", "sum", "norm", "cross_entropy"}
    | {"poisson_nll_loss", "cosine_embedding_loss", "hinge_embedding_loss", "margin_ranking_loss"}
    | {"multilabel_margin_loss", "soft_margin_loss", "triplet_margin_loss", "multi_margin_loss"}
    | {"interpolate", "upsample", "upsample_bilinear", "upsample_nearest"}
    | {"LayerNorm", "GroupNorm", "RMSNorm"}
)
"""The ops that CUDA's autocast runs in float32, and the layers for which the tables name no op."""
LOWERED_UNDER_CUDA_AUTOCAST = frozenset({"addmv", "addr", "mv"})
"""The ops that CUDA's autocast lowers, besides those that the CPU's lowers."""


def _with(spec: Spec, more: Saves) -> Spec:
    names = dict.fromkeys([*spec.saves, *more])
    return replace(spec, saves={n: (*spec.saves.get(n, ()), *more.get(n, ())) for n in names})


def differs(name: str, version: tuple[int, int] | None) -> bool:
    return name in _ON_A_GPU or (version is not None and any(name in s for s in _BEFORE.values()))


@cache
def spec_for(name: str, version: tuple[int, int] | None, *, is_exact: bool, on_gpu: bool) -> Spec:
    """What an op saves on a device and in a release.

    Unless the version `is_exact`, what a current release saves counts as well.
    """
    spec = tables.op(name) or tables.layer(name)
    assert spec is not None
    if on_gpu:
        spec = _with(spec, _ON_A_GPU.get(name, {}))
    for limit, saves in _BEFORE.items():
        if version is not None and version < limit and name in saves:
            is_replaced = is_exact and name in _SAVED_INSTEAD
            spec = replace(spec, saves=saves[name]) if is_replaced else _with(spec, saves[name])
    return spec


@cache
def fused_attention() -> Spec:
    """The entry for fused attention, which 4-D inputs normally get.

    It saves operands and output.
    """
    spec = tables.op("scaled_dot_product_attention")
    assert spec is not None
    return _with(spec, _FUSED_ATTENTION)
