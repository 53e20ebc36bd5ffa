"""The table of Python's built-in functions, and those of them that test types or have effects."""

from __future__ import annotations

from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import (
    FALSE,
    NO_HINT,
    NONE,
    TRUE,
    Arguments,
    Class,
    Const,
    Dict,
    External,
    Instance,
    NonTensor,
    Seq,
    Slice,
    Value,
    constant,
    likely,
)
from autofix.interpreter import (
    builtin_attributes,
    builtin_iterables,
    builtin_numbers,
    configured,
    dotted_names,
    texts,
)
from autofix.interpreter.classes import member_of, shown
from autofix.interpreter.conditions import boolean
from autofix.interpreter.machine import Machine, RunEndedError
from autofix.interpreter.native import Builtin, Handler
from autofix.interpreter.visibility import visible_term

_CONTAINERS = ("Dict", "Tuple", "Mapping", "Sequence", "Iterable", "SparseTensor", "MetaTensor")


def _isinstance(m: Machine, arguments: Arguments) -> Value:
    value, wanted = arguments.first(), arguments.get(1) or NONE
    options = wanted.items if isinstance(wanted, Seq) else [wanted]
    answers = [_is_a(m, value, option) for option in options]
    if any(answers) or None not in answers:
        return boolean(any(answers))
    names = [_TYPE_NAMES.get(id(option)) or option.term() for option in options]
    is_container = any(name in ("list", "tuple", "dict") for name in names)
    if m.frame.source.is_installed:  # what a package tests for is mostly its rarer input
        is_container |= all(getattr(each, "name", "").endswith(_CONTAINERS) for each in options)
    return NonTensor(hash((value.term(), *names)), hint=False if is_container else NO_HINT)


def _is_a(m: Machine, value: Value, wanted: Value) -> bool | None:
    name = _TYPE_NAMES.get(id(wanted))
    if wanted is BUILTINS["type"] and not isinstance(value, (Unknown, External, Builtin)):
        return isinstance(value, Class)
    if isinstance(value, Tensor):
        return m.library.is_instance(value, wanted)
    if isinstance(value, NonTensor):
        is_plain_type = name is not None or isinstance(wanted, External)
        hint = likely(value)
        if name and hint is not None:
            return type(hint).__name__ == name
        return None if is_plain_type else False
    if isinstance(value, Instance):
        if isinstance(wanted, Class):
            return value.cls.inherits(wanted)
        if name == "dict" and any(each.name == name for each in value.cls.mro):
            return True
        return None if value.is_open or isinstance(wanted, Unknown) else False
    if isinstance(wanted, Class) and wanted.name.endswith("Mapping"):
        return isinstance(value, Dict)
    if isinstance(wanted, External) and wanted.name.startswith(("collections", "typing")):
        if wanted.name.endswith("Callable"):
            return not isinstance(value, (Const, Seq, Dict))
        if wanted.name.endswith("Hashable"):
            return not isinstance(value, (Seq, Dict))
        return isinstance(value, Dict if "Map" in wanted.name or "Dict" in wanted.name else Seq)
    if isinstance(wanted, (External, Builtin)) and name is None and configured.is_loaded(value):
        return "List" not in wanted.name  # a library's own kind of mapping
    if isinstance(value, Const):
        return any(base.__name__ == name for base in type(value.value).__mro__)
    return name == (value.kind if isinstance(value, Seq) else "dict" * isinstance(value, Dict))


def _issubclass(m: Machine, arguments: Arguments) -> Value:
    cls, wanted = arguments.first(), arguments.get(1) or NONE
    options = wanted.items if isinstance(wanted, Seq) else [wanted]
    known = [each for each in options if isinstance(each, Class)]
    if isinstance(cls, Class) and any(map(cls.inherits, known)):
        return TRUE
    is_decided = isinstance(cls, Class) and not cls.is_open and len(known) == len(options)
    return FALSE if is_decided else _plain(m, arguments)


def _type(m: Machine, arguments: Arguments) -> Value:
    value = arguments.first()
    if isinstance(value, Instance):
        return value.cls
    # What was a tensor here in an earlier round is one again, though the run has yet to see it.
    place = m.frame, m.node
    if isinstance(value, Tensor) and (value.is_tensor or place in m.chooser.tensor_types):
        m.chooser.tensor_types.add(place)
        return m.library.imported(m, "torch.Tensor")
    name = value.kind if isinstance(value, Seq) else type(constant(value)).__name__
    found = BUILTINS.get("dict" if isinstance(value, Dict) else name)
    return found or Unknown(hash(("type", value.term())))


def _callable(m: Machine, arguments: Arguments) -> Value:
    value = arguments.first()
    if isinstance(value, (Unknown, External)) or getattr(value, "is_open", False):
        return _plain(m, arguments)
    if isinstance(value, Instance):
        return boolean(member_of(m, value.cls, "__call__") is not None)
    return boolean(not isinstance(value, (Const, Seq, Dict, NonTensor, Tensor)))


def _open(m: Machine, arguments: Arguments) -> Value:
    return texts.file_at(m, hash(("open", arguments.term())), arguments.get(0, "file") or NONE)


def _print(m: Machine, arguments: Arguments) -> Value:
    values = [shown(m, each) for each in arguments.all()]
    if m.log.is_observed:
        m.log.effects.append(visible_term(m, values))
    return NONE


def _slice(m: Machine, arguments: Arguments) -> Value:
    given = arguments.positional
    start, stop, step = [NONE, *given, NONE] if len(given) == 1 else [*given, NONE, NONE, NONE][:3]
    return Slice((start, stop, step))


def _plain(m: Machine, arguments: Arguments) -> Value:
    return NonTensor(hash(("builtin", arguments.term())))


def end_run(m: Machine, arguments: Arguments) -> Value:
    raise RunEndedError


_HANDLERS: dict[str, Handler] = {
    **builtin_attributes.HANDLERS,
    **builtin_numbers.HANDLERS,
    **builtin_iterables.HANDLERS,
    "bool": lambda m, arguments: boolean(m.truth(arguments.first())),
    "isinstance": _isinstance,
    "type": _type,
    "callable": _callable,
    "slice": _slice,
    "eval": dotted_names.evaluate_name,
    "open": _open,
    "print": _print,
    "exit": end_run,
    "quit": end_run,
    "issubclass": _issubclass,
    **dict.fromkeys(("divmod", "format", "id", "input", "pow", "repr"), _plain),
}
BUILTINS: dict[str, Value] = {
    name: Builtin(handler, "staticmethod", name) for name, handler in _HANDLERS.items()
}
_TYPE_NAMES = {
    id(BUILTINS[name]): name
    for name in ("list", "tuple", "set", "dict", "int", "float", "str", "bool")
}
