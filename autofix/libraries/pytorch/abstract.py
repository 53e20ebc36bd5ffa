"""The `abstract` module, which the descriptions in libraries/models may use besides torch."""

from __future__ import annotations

import ast

from autofix import limits
from autofix.domain.autograd import Action
from autofix.domain.storage import Role
from autofix.domain.tensors import Tensor
from autofix.domain.values import (
    NONE,
    Arguments,
    Const,
    Dict,
    External,
    Function,
    Kind,
    NonTensor,
    Seq,
    Value,
    constant,
    likely,
)
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Handler
from autofix.libraries.pytorch import modules, ops, optim, unseen
from autofix.libraries.pytorch.checkpoints import checkpoint
from autofix.libraries.pytorch.saving import HALF
from autofix.libraries.pytorch.writes import overwrite
from autofix.libraries.read_facts import DDP_KEEPS_VERSIONS
from autofix.model.hazards import WriteKind


def _bookkeeping(m: Machine, arguments: Arguments) -> Value:
    m.autograd.note(Action.SCHEDULE)
    return NonTensor(m.unique(hash("scale")), Kind.NUMBER)


def _signature(method: Value) -> ast.arguments | None:
    function = getattr(method, "function", None)
    return function.node.args if isinstance(function, Function) else None


def _parameter_count(method: Value) -> int:
    signature = _signature(method)
    return len(signature.args) - 1 if signature else 0


def _note_guess(m: Machine, arguments: Arguments) -> Value:
    m.note_guess()
    return NONE


def _is_mixed(m: Machine, arguments: Arguments) -> Value:
    """Whether a framework's precision setting, such as "bf16-mixed" or 16, turns autocast on."""
    setting = str(likely(arguments.first()))
    return Const(setting == "True" or ("16" in setting and not setting.endswith("true")))


def _needs_scaler(m: Machine, arguments: Arguments) -> Value:
    return Const(likely(arguments.first()) in (16, "16", "16-mixed"))


def _to_float32(m: Machine, value: Value, depth: int = limits.CONTAINER_DEPTH) -> Value:
    """A copy in float32 of each half-precision tensor in a forward pass's result."""
    if isinstance(value, Tensor):
        return ops.cast(m, value, None) if value.dtype == HALF else value
    if depth and isinstance(value, Seq):
        items = [_to_float32(m, each, depth - 1) for each in value.items]
        listed = Seq(items, value.kind, exact=value.exact)
        listed.fields, listed.parts = value.fields, value.parts
        return listed
    if depth and isinstance(value, Dict):
        entries = value.entries.items()
        table = Dict({n: (key, _to_float32(m, each, depth - 1)) for n, (key, each) in entries})
        table.exact = value.exact
        return table
    return value


def _takes_loss_keywords(m: Machine, arguments: Arguments) -> Value:
    """Whether a `forward` has `labels` and `**kwargs`, so that the Trainer counts its tokens."""
    signature = _signature(arguments.first())
    names = [each.arg for each in (*signature.args, *signature.kwonlyargs)] if signature else []
    return Const(signature is not None and signature.kwarg is not None and "labels" in names)


def _is_surely(m: Machine, arguments: Arguments) -> Value:
    """Compare a value with a constant. Unlike `==`, it is false for a value that is not known."""
    value, wanted = arguments.positional
    return Const(isinstance(value, Const) and value.value == constant(wanted))


def _accumulate(m: Machine, arguments: Arguments) -> Value:
    m.autograd.is_accumulating = constant(arguments.first()) is True
    return NONE


def _torch_before(m: Machine, arguments: Arguments) -> Value:
    major, minor = map(constant, arguments.positional)
    return Const(m.project.uses_torch_before((major, minor)))


def _broadcast_buffers(m: Machine, arguments: Arguments) -> Value:
    if m.project.uses_torch_before(DDP_KEEPS_VERSIONS):
        for _, buffer in modules.tensors_of(m, arguments.first(), Role.BUFFER):
            overwrite(m, buffer, buffer.term(), WriteKind.LOAD, "broadcast_buffers")
    return NONE


ABSTRACT: dict[str, Handler] = {
    "abstract.checkpoint": checkpoint,
    "abstract.torch_before": _torch_before,
    "abstract.broadcast_buffers": _broadcast_buffers,
    "abstract.anything": lambda m, a: m.unknown(),
    "abstract.batches": unseen.batches,
    "abstract.scale": _bookkeeping,
    "abstract.rescale": optim.rescale,
    "abstract.is_optimizer": lambda m, a: Const(optim.state_of(a.first()) is not None),
    "abstract.parameter_count": lambda m, a: Const(_parameter_count(a.first())),
    "abstract.show": lambda m, a: m.call(External("logging.info"), Arguments([Seq(a.all())])),
    "abstract.note_guess": _note_guess,
    "abstract.is_mixed": _is_mixed,
    "abstract.is_constant": lambda m, a: Const(isinstance(a.first(), Const)),
    "abstract.needs_scaler": _needs_scaler,
    "abstract.to_float32": lambda m, a: _to_float32(m, a.first()),
    "abstract.takes_loss_keywords": _takes_loss_keywords,
    "abstract.is_surely": _is_surely,
    "abstract.accumulate": _accumulate,
    "abstract.compile": lambda m, a: modules.compile_later(m, a.first()),
    "abstract.reducer": optim.wrap_for_ranks,
}
