"""The values that options have when nobody sets them: argparse's defaults, and a dataclass's."""

from __future__ import annotations

from typing import Any

from autofix.domain.values import (
    Arguments,
    Class,
    Const,
    Dict,
    Instance,
    NonTensor,
    Value,
    constant,
    likely,
)
from autofix.index.options import declared_options, option_names
from autofix.interpreter import configured
from autofix.interpreter.classes import member_of, new_instance
from autofix.interpreter.machine import Machine
from autofix.model.configuration import Setting

PARSER_METHODS = frozenset({"add_argument", "set_defaults", "parse_args", "parse_known_args"})


def note_parser_call(m: Machine, method: str, arguments: Arguments, result: Value) -> None:
    """Follow what argparse is told about its options."""
    declared, source = m.chooser.declared_options, m.frame.source
    if method == "set_defaults":
        for name, value in arguments.named.items():
            declared[name] = Setting(source.path, name, constant(value))
    elif method == "add_argument":
        flags = [flag for each in arguments.positional if isinstance(flag := constant(each), str)]
        if names := option_names(flags, constant(arguments.named.get("dest"))):
            default = arguments.named.get("default")
            declared[names[0]] = Setting(source.path, names[1], likely(default))
    elif isinstance(result, NonTensor) and not arguments.all():
        # A module's own statements run on demand, so those that fill a global parser may not have.
        settings = declared_options(source, source.tree) | declared
        space = result if method == "parse_args" else m.item(result, Const(0))
        m.chooser.parsed[space.term()] = {
            # A switch is left open, so that the first path takes in what it adds.
            name: configured.declared(m, hash((space.term(), name)), each)
            for name, each in settings.items()
            if each.value is not None and not isinstance(each.value, bool)
        }


def parsed_options(m: Machine, space: Value) -> Dict | None:
    """The parsed command-line options as a dictionary, as `vars(args)` gives them."""
    options = m.chooser.parsed.get(space.term())
    return None if options is None else configured.loaded(m, Dict.of(options))


def with_defaults(m: Machine, cls: Class) -> Instance:
    """An instance of a dataclass that a command line or a file fills."""
    made = new_instance(m, cls)
    for name in next(each.fields for each in cls.mro if each.fields):
        default, identity = member_of(m, cls, name), hash((made.identity, name))
        if isinstance(default, Const) and cls.scope:
            setting = Setting(cls.scope.source.path, f"{cls.name}.{name}", default.value)
            made.attributes[name] = configured.declared(m, identity, setting)
        elif isinstance(default, Instance) and is_dataclass(default.cls) and default.cls is not cls:
            made.attributes[name] = with_defaults(m, default.cls)
        else:
            made.attributes[name] = m.unknown(name)
    if member_of(m, cls, "__post_init__"):
        m.invoke(made, "__post_init__")
    return made


def is_dataclass(value: Value | None) -> bool:
    return isinstance(value, Class) and not value.is_tuple and any(c.fields for c in value.mro)


def default_number(m: Machine, value: Value) -> Any:
    """A numeric option's default, or None once a test of the option may have ruled that out."""
    chooser, term = m.chooser, value.term()
    if term in chooser.constants:
        return chooser.constants[term]
    if term in chooser.facts or term in chooser.compared:
        return constant(value)
    return likely(value)
