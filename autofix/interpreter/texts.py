"""Strings that are computed from options: their likeliest value, or the parts that are known."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from autofix import limits
from autofix.domain.values import NO_HINT, NONE, Arguments, Const, NonTensor, Seq, Value, likely
from autofix.interpreter.machine import Machine
from autofix.model.configuration import GAP

TEXT_METHODS = frozenset(
    {"lower", "upper", "title", "capitalize", "strip", "startswith", "endswith", "replace", "find"}
    | {"split", "rsplit", "partition", "rpartition", "format"}
    | {"isdigit", "removeprefix", "removesuffix"}
)
_SAME_FILE = frozenset(
    {"resolve", "absolute", "expanduser", "as_posix", "open", "read", "read_text", "read_bytes"}
)
_FIELD = re.compile(r"\{[^{}]*\}|%[-\d.]*[a-z]")


def likely_value(m: Machine, value: Value) -> Any:
    """What the plan has set an option to, or else its default."""
    if type(value) is NonTensor and value.identity in m.chooser.constants:
        return m.chooser.constants[value.identity]
    return likely(value, NO_HINT)


def spelling(m: Machine, value: Value) -> str:
    text = likely_value(m, value)
    return text if isinstance(text, str) else getattr(value, "spelling", GAP)


def computed_text(identity: int, text: str, parts: Iterable[Value] = ()) -> NonTensor:
    """A string that is computed from the parts. Only one with no gap has a likeliest value."""
    result = NonTensor(identity)
    if len(text) <= limits.FOLDED_TEXT:
        result.spelling, result.hint = text, NO_HINT if GAP in text else text
        result.setting = next(filter(None, (getattr(p, "setting", None) for p in parts)), None)
    return result


def joined(m: Machine, identity: int, parts: list[Value], separator: str = "") -> NonTensor:
    return computed_text(identity, separator.join([spelling(m, each) for each in parts]), parts)


def filled(m: Machine, identity: int, template: str, parts: list[Value]) -> NonTensor:
    """A format whose fields take the parts in turn."""
    texts = iter([spelling(m, each) for each in parts])

    def fill(field: re.Match[str]) -> str:
        text = next(texts, GAP)
        return text if field[0] in ("{}", "%s") else GAP

    return computed_text(identity, _FIELD.sub(fill, template[: limits.FOLDED_TEXT + 1]), parts)


def file_at(m: Machine, identity: int, path: Value) -> NonTensor:
    """An open file or its contents, which carry what is known of the path's text."""
    result = NonTensor(identity)
    result.spelling = spelling(m, path)
    return result


def environment_variable(m: Machine, arguments: Arguments) -> Value:
    default = arguments.get(1, "default") or NONE
    return computed_text(hash(("environment", arguments.term())), spelling(m, default))


def text_method(m: Machine, owner: NonTensor, name: str, arguments: Arguments) -> Value | None:
    """The result of a method of a partly known string or path, or None if it is not known."""
    if name in _SAME_FILE and (owner.spelling != GAP or isinstance(owner.hint, str)):
        return file_at(m, hash((owner.identity, name)), owner)
    if name == "get" and owner.identity == hash("os.environ"):
        return environment_variable(m, arguments)
    text = likely_value(m, owner) if name in TEXT_METHODS else None
    if not isinstance(text, str) or len(text) > limits.FOLDED_TEXT:
        return None
    identity = hash((owner.identity, name, arguments.term()))
    if name == "format":
        return filled(m, identity, text, arguments.positional)
    given = [likely_value(m, each) for each in arguments.positional]
    try:
        result = getattr(text, name)(*given, **{k: likely(v) for k, v in arguments.named.items()})
    except (TypeError, ValueError, OverflowError):
        return None
    if isinstance(result, (list, tuple)):
        parts = [computed_text(hash((identity, n)), each, [owner]) for n, each in enumerate(result)]
        return Seq(list(parts), exact=False)
    return (
        computed_text(identity, result, [owner])
        if type(result) is str
        else NonTensor(identity, hint=result)
    )


def on_texts(m: Machine, name: str, left: Value, right: Value, identity: int) -> Value | None:
    """The result of `+`, `%` or a path's `/`, where some of an operand's text is known."""
    if name == "mod" and isinstance(left, Const) and isinstance(left.value, str):
        return filled(m, identity, left.value, right.items if isinstance(right, Seq) else [right])
    if name in ("add", "truediv") and (spelling(m, left), spelling(m, right)) != (GAP, GAP):
        return joined(m, identity, [left, right], "/" * (name == "truediv"))
    return None
