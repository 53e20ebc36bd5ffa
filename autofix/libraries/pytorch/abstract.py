"""The `abstract` module, which the descriptions in libraries/models may use besides torch."""

from __future__ import annotations

from autofix.domain.assumptions import Gap
from autofix.domain.autograd import Action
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
from autofix.interpreter.loops import endless
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Handler
from autofix.libraries.pytorch import modules, optim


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


ABSTRACT: dict[str, Handler] = {
    "abstract.anything": lambda m, a: m.unknown(),
    "abstract.batches": lambda m, a: endless(m, m.unknown),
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
