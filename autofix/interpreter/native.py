"""Callables and classes that the interpreter implements itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from autofix.domain.values import NONE, Arguments, Class, Instance, Value
from autofix.interpreter.machine import Machine

Handler = Callable[[Machine, Arguments], Value]
Method = Callable[[Machine, Instance, Arguments], Value]


@dataclass(slots=True, eq=False)
class Builtin(Value):
    """A callable that we implement."""

    handler: Handler
    binding: str = "method"
    name: str = ""
    method: Method | None = None
    """A faster form of `handler`, which takes the instance apart from the other arguments."""

    def term(self, depth: int = 0) -> int:
        return hash(self.name)


def native_class(name: str, methods: Mapping[str, Method], *bases: Class) -> Class:
    members: dict[str, Value] = {key: _builtin(method) for key, method in methods.items()}
    return Class(name, members, list(bases))


def _builtin(method: Method) -> Builtin:
    def handler(m: Machine, arguments: Arguments) -> Value:
        receiver = arguments.first()
        return method(m, receiver, arguments.rest()) if isinstance(receiver, Instance) else NONE

    return Builtin(handler, method=method)


def nothing(m: Machine, receiver: Instance, arguments: Arguments) -> Value:
    return NONE
