"""The `abstract` module, which the descriptions in libraries/models may use besides torch."""

from __future__ import annotations

from autofix.domain.assumptions import Gap
from autofix.domain.autograd import Action
from autofix.domain.storage import Role
from autofix.domain.values import (
    NONE,
    Arguments,
    Const,
    External,
    Kind,
    NonTensor,
    Seq,
    Value,
    constant,
    likely,
)
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Handler
from autofix.libraries.pytorch import modules, optim, unseen
from autofix.libraries.pytorch.checkpoints import checkpoint
from autofix.libraries.pytorch.writes import overwrite
from autofix.libraries.read_facts import DDP_KEEPS_VERSIONS
from autofix.model.hazards import WriteKind


def _bookkeeping(m: Machine, arguments: Arguments) -> Value:
    m.autograd.note(Action.SCHEDULE)
    return NonTensor(m.unique(hash("scale")), Kind.NUMBER)


def _parameter_count(method: Value) -> int:
    function = getattr(method, "function", None)
    signature = getattr(getattr(function, "node", None), "args", None)
    return len(signature.args) - 1 if signature else 0


def _assume(m: Machine, arguments: Arguments) -> Value:
    m.assume(Gap[constant(arguments.first())], *arguments.positional[1:])
    return NONE


def _is_mixed(m: Machine, arguments: Arguments) -> Value:
    """Whether a framework's precision setting, such as "bf16-mixed" or 16, turns autocast on."""
    setting = str(likely(arguments.first()))
    return Const(setting == "True" or ("16" in setting and not setting.endswith("true")))


def _is_surely(m: Machine, arguments: Arguments) -> Value:
    """`==` with a constant, which is false for a value that is not known."""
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
    "abstract.assume": _assume,
    "abstract.is_mixed": _is_mixed,
    "abstract.is_surely": _is_surely,
    "abstract.accumulate": _accumulate,
    "abstract.compile": lambda m, a: modules.compile_later(m, a.first()),
    "abstract.reducer": optim.wrap_for_ranks,
}
