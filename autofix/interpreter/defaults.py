"""The value that a numeric option has when nobody sets it."""

from __future__ import annotations

from typing import Any

from autofix.domain.values import Arguments, NonTensor, Value, constant, likely
from autofix.interpreter.machine import Machine

PARSER_METHODS = frozenset({"add_argument", "set_defaults", "parse_args"})


def note_parser_call(m: Machine, method: str, arguments: Arguments, result: Value) -> None:
    """Follow what argparse is told about its options."""
    declared = m.chooser.declared_defaults
    if method == "set_defaults":
        declared.update({name: constant(value) for name, value in arguments.named.items()})
    elif method == "add_argument":
        flags = [flag for each in arguments.positional if isinstance(flag := constant(each), str)]
        flags.sort(key=lambda flag: not flag.startswith("--"))
        if name := constant(arguments.named.get("dest")) or next(iter(flags), ""):
            option = str(name).lstrip("-").replace("-", "_")
            declared[option] = constant(arguments.named.get("default"))
    elif isinstance(result, NonTensor) and not arguments.all():
        for name, default in declared.items():
            m.chooser.defaults[result.attribute_term(name)] = default


def default_number(m: Machine, option: Value) -> Any:
    """None once the option has been tested, since that may have ruled the default out."""
    chooser, term = m.chooser, option.term()
    if term in chooser.constants:
        return chooser.constants[term]
    if term in chooser.facts or term in chooser.compared:
        return constant(option)
    return chooser.defaults.get(term, likely(option))
