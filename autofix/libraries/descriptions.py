"""Libraries that are described in plain Python, in models/."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from autofix.domain.values import Value
from autofix.index.bindings import bindings
from autofix.interpreter.imports import global_value, on_demand
from autofix.interpreter.machine import Machine
from autofix.syntax.source import Source

MODELS = {
    "torch.distributions": "distributions",
    "torch.jit": "export",
    "torch.onnx": "export",
    "torch.export": "export",
    "torch": "torch",
    "torchvision": "torchvision",
    "einops.layers.torch": "einops",
    "lightning": "lightning",
    "pytorch_lightning": "lightning",
    "lightning_fabric": "lightning",
    "contextlib": "contextlib",
    "accelerate": "accelerate",
    "megatron.core": "megatron",
    "transformers": "transformers",
    "peft": "transformers",
}
"""The file in models/ that describes a package, for the longest prefix first."""


REPLACED = frozenset(
    {"diffusers", "mmcv", "monai", "peft", "timm", "torch_geometric", "transformers"}
)
"""The packages whose plumbing models/replaced/ describes, as their source would lose a run."""
STOOD_IN = {
    r"(mmcv\.runner|mmengine\.model)(\.base_module)?": "mmengine",
    r"timm(\.models)?\.layers(\.\w+)?|timm\.models\.vision_transformer": "timm",
    r"torchvision\.models(\.alexnet|\.resnet|\.vgg)?": "torchvision",
    r"torchvision\.ops(\.misc|\.stochastic_depth)?": "torchvision",
    r"transformers(\..+)?": "transformers",
}
"""The file in models/absent/ for each pattern of modules. Others use the same names differently."""
_ALWAYS_DESCRIBED = ("mmcv", "peft", "torch_geometric", "transformers")


@cache
def stand_ins_for(dotted: str) -> str | None:
    """The description that may stand in for a name, where its package is not installed."""
    module = dotted.rpartition(".")[0]
    models = (model for pattern, model in STOOD_IN.items() if re.fullmatch(pattern, module))
    return next((f"absent/{model}" for model in models), None)


def has_stand_ins(dotted: str) -> bool:
    """Whether a run that reads packages may learn something of the name with none installed."""
    package, last = dotted.partition(".")[0], dotted.rpartition(".")[2]
    model = stand_ins_for(dotted)
    return package in _ALWAYS_DESCRIBED or (model is not None and describes(model, last))


def model_for(dotted: str) -> str | None:
    if dotted in ("torch.utils.checkpoint", "torch.export"):
        return None  # the module, which holds a function of the same name
    last = dotted.rpartition(".")[2]
    models = (model for name, model in MODELS.items() if dotted.startswith(f"{name}."))
    return next((model for model in models if describes(model, last)), None)


@cache
def _model_source(model: str) -> Source:
    text = (Path(__file__).with_name("models") / f"{model}.pymodel").read_text("utf-8")
    return Source(f"<{model}>", text, is_model=True)


def describes(model: str, name: str) -> bool:
    return name in bindings(_model_source(model)).by_name


def model_value(m: Machine, model: str, name: str) -> Value | None:
    """A class or function from our description of a library."""
    source = _model_source(model)
    if source.path not in m.globals.namespaces:
        m.globals.namespaces[source.path] = on_demand(source.path, source)
    return global_value(m, m.globals.namespaces[source.path], name)
