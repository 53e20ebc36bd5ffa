"""Library classes whose methods we implement."""

from __future__ import annotations

from collections.abc import Mapping

from autofix.analysis.machine import Machine
from autofix.analysis.values import NONE, Arguments, Builtin, Class, Instance, Method, Value


def native_class(name: str, methods: Mapping[str, Method], *bases: Class) -> Class:
    members: dict[str, Value] = {key: _builtin(method) for key, method in methods.items()}
    return Class(name, members, list(bases))


def _builtin(method: Method) -> Builtin:
    def handler(m: Machine, arguments: Arguments) -> Value:
        receiver = arguments.first()
        return method(m, receiver, arguments.rest()) if isinstance(receiver, Instance) else NONE

    return Builtin(handler, method=method)


def itself(m: Machine, receiver: Instance, arguments: Arguments) -> Value:
    return receiver


def nothing(m: Machine, receiver: Instance, arguments: Arguments) -> Value:
    return NONE
