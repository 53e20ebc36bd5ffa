"""Probe functions and Tensor methods."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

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
from .op_recipes import CALLS, PARAMS, RECIPES
from .samples import Sample, arguments, tensors_in

NAMESPACES = ("linalg", "fft", "special")


@dataclass(frozen=True)
class Op:
    name: str
    call: Call
    params: list[str]
    samples: list[Sample]

    @property
    def in_place(self) -> bool:
        return stem(self.name).endswith("_")


def stem(name: str) -> str:
    """The name without its overload suffix."""
    return name if name.startswith(tuple(f"{n}." for n in NAMESPACES)) else name.split(".")[0]


def _find(name: str) -> Call:
    if name in CALLS:
        return CALLS[name]
    # Where both have a name (batch_norm, embedding), people call the one in nn.functional.
    for owner in (functional, torch, Tensor):
        try:
            found: Call = attrgetter(stem(name))(owner)
        except AttributeError:
            continue
        if callable(found) and not inspect.isclass(found):
            return found
    raise LookupError(f"torch has no op {name}")


def _params(name: str, call: Call, samples: list[Sample]) -> list[str]:
    if name in PARAMS:
        return PARAMS[name].split()
    if inspect.isfunction(call) and name not in CALLS:
        found = inspect.signature(call).parameters.values()
        names = [p.name for p in found if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]
        if names != ["args"]:
            return ["input" if n == "self" else n for n in names]
    # Builtins have no signature, so ask which of the operator's overloads the samples select.
    operator = stem(name).replace(".", "_")
    overloads = []
    for sample in samples:
        overload = torch._C._jit_resolve_packet(f"aten::{operator}", *arguments(sample))
        schema = getattr(getattr(torch.ops.aten, operator), overload)._schema
        overloads.append([a.name for a in schema.arguments if not a.kwarg_only])
    return ["input" if n == "self" else n for n in max(overloads, key=len)]


def all_ops() -> Iterator[Op]:
    """Every op with a recipe, and its in-place form where it has one."""
    recipes = {name: samples for names, samples in RECIPES for name in names.split()}
    for name, samples in recipes.items():
        call = _find(name)
        params = _params(name, call, samples)
        yield Op(name, call, params, samples)
        method = stem(name) + "_"
        twin = method + name.removeprefix(stem(name))
        if twin in recipes or not all(isinstance(_first(s), Tensor) for s in samples):
            continue
        if "inplace" in params:
            rest = [param for param in params if param != "inplace"]
            yield Op(twin, partial(call, inplace=True), rest, samples)
        elif hasattr(Tensor, method):
            call = getattr(Tensor, method)
            usable = [sample for sample in samples if _runs(call, sample)]
            if usable:
                yield Op(twin, call, _params(twin, call, usable), usable)


def _first(sample: Sample) -> Any:
    return next(iter(arguments(sample)), None)


def _runs(call: Call, sample: Sample) -> bool:
    try:
        call(*arguments(sample))
    except (RuntimeError, TypeError):
        return False
    return True


def operands(op: Op, args: list[Any], param: str, index: int) -> dict[str, list[Tensor]]:
    """The tensor arguments by name, when member `index` of `param` is the one that needs grad."""
    named = {name: tensors_in(arg) for name, arg in zip(op.params, args, strict=False)}
    others = list(named[param])
    chosen = others.pop(index)
    return named | {param: [chosen], "others": others}


def choices(op: Op, sample: Sample) -> Iterator[tuple[str, int]]:
    """Each argument, or member of a list argument, that could need grad."""
    for param, arg in zip(op.params, arguments(sample), strict=False):
        for index, tensor in enumerate(tensors_in(arg)):
            if differentiable(tensor):
                yield param, index


def trials(op: Op) -> Iterator[tuple[str, Seen | None]]:
    for sample in op.samples:
        for param, index in choices(op, sample):
            args = arguments(sample)
            named = operands(op, args, param, index)
            leaves = [track(named[param][0])]
            yield param, watch(partial(op.call, *args), leaves, named, ("result", "result1"))


def _kind(tensor: Tensor) -> str:
    if tensor.dtype == torch.bool:
        return "bool"
    return "float" if differentiable(tensor) else "int"


def _refuses_writes(op: Op) -> bool:
    args = arguments(op.samples[0])
    track(tensors_in(args)[0])
    try:
        op.call(*args)[0].zero_()
    except RuntimeError as error:
        return "multiple views" in str(error)
    return False


def _returns(op: Op) -> Entry:
    if op.in_place:
        return {"returns": "written"}
    results = [op.call(*arguments(sample)) for sample in op.samples]
    first = results[0]
    if not tensors_in(first):
        return {"returns": "python"}
    shared = weakest(relation(op.call, sample) for sample in op.samples)
    if isinstance(first, Tensor):
        kinds = {_kind(result) for result in results}
        dtype = kinds.pop() if kinds in ({"int"}, {"bool"}) else None
        return {"returns": None if shared == "new" else shared, "dtype": dtype}
    if shared != "new":
        return {"returns": "parts" if _refuses_writes(op) else "views"}
    fields = list(getattr(first, "__match_args__", ()))
    return {"returns": "tuple", "outputs": [_kind(t) for t in first], "fields": fields}


def _equal(left: Tensor, right: Tensor) -> bool:
    if (left.shape, left.dtype) != (right.shape, right.dtype):
        return False
    return torch.allclose(left, right, atol=1e-6, equal_nan=True)


def _overwrites(op: Op, sample: Sample) -> bool:
    expected = op.call(*arguments(sample))
    given = [t for t in tensors_in(arguments(sample)) if t.shape == expected.shape]
    if not given:
        return False
    # The other operands are among the old values tried, or eq_ would look constant.
    for old in (given[0] * -7, given[0] * 70, given[0] * 0, *given[1:]):
        args = arguments(sample)
        args[0].copy_(old)
        try:
            if not _equal(op.call(*args), expected):
                return False
        except RuntimeError:
            return False
    return True


def _writes(op: Op) -> Entry:
    args = arguments(op.samples[0])
    version = args[0]._version
    op.call(*args)
    if args[0]._version == version:
        return {"bumps": False}
    plain = stem(op.name)[:-1]
    method = getattr(Tensor, plain, None)
    matches = method is not None and all(
        _runs(method, s) and _equal(method(*arguments(s)), op.call(*arguments(s)))
        for s in op.samples
    )
    overwrites = all(_overwrites(op, sample) for sample in op.samples)
    return without_empty({"overwrites": overwrites, "out_of_place": matches and plain})


def _method_params(op: Op) -> list[str] | None:
    """The method's order, if its receiver is not the function's first argument."""
    method = getattr(Tensor, stem(op.name), None)
    if method is None or op.in_place or "input" not in op.params[1:]:
        return None
    order = ["input", *(param for param in op.params if param != "input")]
    named = dict(zip(op.params, arguments(op.samples[0]), strict=False))
    result = method(*(named[param] for param in order if param in named))
    return order if _equal(result, op.call(*arguments(op.samples[0]))) else None


def probe_op(op: Op) -> Entry:
    found = {
        "method_params": _method_params(op),
        **_returns(op),
        **summarise(trials(op)),
        "random": any(draws(op.call, sample) for sample in op.samples),
        "autocast": any(lowers(op.call, sample) for sample in op.samples),
    }
    return {"params": op.params} | without_empty(found) | (_writes(op) if op.in_place else {})
