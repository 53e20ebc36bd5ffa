"""Probe the classes of torch.nn, in training mode."""

import inspect
from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .layer_recipes import LAYERS, Case
from .observe import (
    Call,
    Entry,
    Seen,
    differentiable,
    draws,
    lowers,
    relation,
    summarise,
    track,
    watch,
    weakest,
    without_empty,
)
from .samples import Sample, arguments, tensors_in

OPTIONS = ("p", "inplace", "bias", "affine", "elementwise_affine")


class _Calls(TorchFunctionMode):
    """Records the outermost torch functions that return a tensor."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.mode: str | None = None

    def __torch_function__(
        self, func: Call, types: Any, args: Sample = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if tensors_in(result):
            self.names.append(func.__name__)
        self.mode = (kwargs or {}).get("mode")
        return result


def make(name: str, case: Case) -> nn.Module:
    layer: nn.Module = getattr(nn, name)(*arguments(case[0]))
    if name.startswith("Lazy"):
        # The first call creates the weights.
        layer(*arguments(case[1]))
    return layer


def _signature(function: Call) -> dict[str, Any]:
    """Named parameters after self, with their defaults."""
    found = list(inspect.signature(function).parameters.values())[1:]
    return {p.name: p.default for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _init(cls: type) -> dict[str, Any]:
    # The recurrent layers take *args and hand them to their base, after a mode of their own.
    if issubclass(cls, nn.RNNBase):
        found = _signature(nn.RNNBase.__init__)
        names = [name for name in found if name != "mode"]
        if cls is not nn.LSTM:
            names.remove("proj_size")
        if cls is nn.RNN:
            names.insert(names.index("bias"), "nonlinearity")
        return {name: found.get(name) for name in names}
    return _signature(inspect.getattr_static(cls, "__init__"))


def prepare(
    layer: nn.Module, args: list[Any], param: str
) -> tuple[list[Tensor], dict[str, list[Tensor]]]:
    """Make only `param` need grad. Returns its leaves, and every reachable tensor by name."""
    names = _signature(type(layer).forward)
    named = {name: tensors_in(arg) for name, arg in zip(names, args, strict=False)}
    layer.requires_grad_(param == "weights")
    leaves: list[Tensor] = list(layer.parameters())
    if param != "weights":
        leaves = [track(tensor) for tensor in named.get(param, []) if differentiable(tensor)]
    for name, tensor in (*layer.named_parameters(), *layer.named_buffers()):
        named[name] = [tensor]
    return leaves, named


def _params(name: str) -> list[str]:
    return list(_signature(getattr(nn, name).forward))


def runs_of(name: str) -> list[tuple[Any, Sample]]:
    return [(make(name, case), case[1]) for case in LAYERS[name]]


def trials(name: str) -> Iterator[tuple[str, Seen | None]]:
    for case in LAYERS[name]:
        for param in (*_params(name)[: len(case[1])], "weights"):
            layer, args = make(name, case), arguments(case[1])
            leaves, named = prepare(layer, args, param)
            if leaves:
                yield param, watch(partial(layer, *args), leaves, named, ("result",))


def _ignores_inplace(layer: nn.Module, sample: Sample) -> bool:
    """The alpha dropouts accept the flag and never use it."""
    if not hasattr(layer, "inplace"):
        return False
    flagged = copy(layer)
    vars(flagged)["inplace"] = True
    return relation(flagged, sample) != "same"


def _op(layer: nn.Module, sample: Sample, ops: dict[str, Entry]) -> str | None:
    # Naming an op also promises that `inplace=True` gives that op's in-place form.
    if layer.state_dict() or hasattr(layer, "affine") or _ignores_inplace(layer, sample):
        return None
    args = arguments(sample)
    with _Calls() as calls:
        layer(*args)
    if len(calls.names) != 1:
        return None
    name = calls.names[0].lstrip("_").replace("log_sigmoid", "logsigmoid")
    return next((op for op in (f"{name}.{calls.mode}", name) if op in ops), None)


def _returns(runs: list[tuple[nn.Module, Sample]]) -> str | None:
    layer, sample = runs[0]
    result = layer(*arguments(sample))
    if isinstance(result, tuple):
        return "lstm" if isinstance(result[1], tuple) else "pair"
    shared = weakest(relation(*run) for run in runs)
    return None if shared == "new" else shared


def probe_layer(name: str, ops: dict[str, Entry]) -> Entry:
    runs = runs_of(name)
    layer, sample = runs[0]
    init = _init(getattr(nn, name))
    found = {
        "defaults": {option: init[option] for option in OPTIONS if option in init},
        "weights": [weight for weight, _ in layer.named_parameters()],
        "buffers": [buffer for buffer, _ in layer.named_buffers()],
        "op": _op(layer, sample, ops),
        "returns": _returns(runs),
        **summarise(trials(name)),
        "random": any(draws(*run) for run in runs),
        "autocast": any(lowers(*run) for run in runs),
    }
    return {"init": list(init), "params": _params(name)} | without_empty(found)
