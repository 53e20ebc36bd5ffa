"""Hydra: the configuration that it composes for a program, and the objects that it builds."""

from __future__ import annotations

import posixpath

from autofix import limits
from autofix.domain.values import NONE, Arguments, Dict, Seq, Value, likely
from autofix.index.data_formats import interpolated, merged, parse_data
from autofix.index.hydra_groups import YAML_SUFFIXES, composed
from autofix.interpreter import texts
from autofix.interpreter.configured import value_of
from autofix.interpreter.dotted_names import locate
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Builtin, Handler
from autofix.libraries.loaders import file_meant, or_unseen
from autofix.model.configuration import GAP, Setting, Tree

TARGET = "_target_"
CLASS_PATH = "class_path"
"""The key that Lightning's command line has for `_target_`. Its arguments are in `init_args`."""
_KEYWORDS = (TARGET, "_partial_", "_recursive_", "_convert_", "_args_")


def _compose(m: Machine, folder: str, name: Value | None, overrides: list[str]) -> Value | None:
    spelling = posixpath.join(folder or ".", texts.spelling(m, name) if name else "")
    spellings = (spelling + suffix for suffix in ("", *YAML_SUFFIXES))
    primary = next(filter(None, (file_meant(m, each, YAML_SUFFIXES) for each in spellings)), None)
    if primary is None:
        return None
    files, pairs = (
        m.project.data_files,
        [each.lstrip("+").partition("=")[::2] for each in overrides],
    )
    folders = {posixpath.dirname(each) for each in files.paths()} if pairs else set()
    root = posixpath.dirname(primary)
    choices = tuple(each for each in pairs if posixpath.join(root, each[0]) in folders)
    tree = composed(files, primary, choices)
    for key, text in (each for each in pairs if each not in choices):
        value = getattr(parse_data(text, ".yaml") if GAP not in text else None, "value", ...)
        change: Tree = Setting(m.frame.source.path, key, value)
        for part in reversed(key.split(".")):
            change = {part: change}
        tree = merged(tree, change)
    m.note_guess()
    return value_of(m, interpolated(tree)) if tree else None


def _main(m: Machine, settings: Arguments) -> Value:
    path = settings.get(0, "config_path")
    folder = texts.spelling(m, path) if path and likely(path, "") is not None else ""
    frame, node = m.frame, m.node

    def decorate(m: Machine, decorated: Arguments) -> Value:
        def run(m: Machine, given: Arguments) -> Value:
            config: Value | None = given.first()
            if not isinstance(config, Dict):
                context = m.frame, m.node
                m.frame, m.node = frame, node  # the folder is relative to the decorator's file
                config = _compose(m, folder, settings.get(1, "config_name"), [])
                m.frame, m.node = context
            return m.call(decorated.first(), Arguments([config or m.unknown("configuration")]))

        return Builtin(run)

    return Builtin(decorate)


def _initialize(m: Machine, arguments: Arguments) -> Value:
    path = arguments.get(0, "config_path") or arguments.named.get("config_dir")
    m.globals.hydra_folder = texts.spelling(m, path) if path else ""
    return NONE


def _initialize_module(m: Machine, arguments: Arguments) -> Value:
    module = arguments.get(0, "config_module") or NONE
    m.globals.hydra_folder = texts.spelling(m, module).replace(".", "/")
    return NONE


def _compose_call(m: Machine, arguments: Arguments) -> Value | None:
    given = arguments.get(1, "overrides")
    overrides = [texts.spelling(m, each) for each in given.items] if isinstance(given, Seq) else []
    return _compose(m, m.globals.hydra_folder, arguments.get(0, "config_name"), overrides)


def built(m: Machine, node: Value, more: Arguments, depth: int = limits.DATA_DEPTH) -> Value:
    """The node, with an object in the place of each mapping that has a `_target_`."""
    if depth and isinstance(node, Seq):
        items = [built(m, each, Arguments([]), depth - 1) for each in node.items]
        return Seq(items, node.kind, exact=node.exact)
    if not depth or not isinstance(node, Dict):
        return node
    settings = node.named() | more.named
    if CLASS_PATH in settings:
        given = settings.get("init_args")
        settings = {TARGET: settings[CLASS_PATH]} | (given.named() if type(given) is Dict else {})
    named = {key: each for key, each in settings.items() if key not in _KEYWORDS}
    if likely(settings.get("_recursive_")) is not False:
        named = {key: built(m, each, Arguments([]), depth - 1) for key, each in named.items()}
    if TARGET not in settings:
        plain = Dict(node.entries | Dict.of(named).entries)
        plain.exact, plain.loaded = node.exact, node.loaded
        return plain
    target = settings[TARGET]
    callee = locate(m, target) if isinstance(likely(target), str) else target
    listed = built(m, settings.get("_args_", NONE), Arguments([]), depth - 1)
    positional = more.positional or (listed.items if isinstance(listed, Seq) else [])
    if likely(settings.get("_partial_")) is True:
        partial = m.library.imported(m, "functools.partial")
        return m.call(partial, Arguments([callee, *positional], named))
    return m.call(callee, Arguments(positional, named, is_open=True))


def _instantiate(m: Machine, arguments: Arguments) -> Value | None:
    named = dict(arguments.named)
    node = arguments.get(0) or named.pop("config", None)
    if not isinstance(node, (Dict, Seq)):
        return None
    return built(m, node, Arguments(arguments.positional[1:], named))


HYDRA: dict[str, Handler] = {
    "hydra.main": _main,
    "hydra.initialize": _initialize,
    "hydra.initialize_config_dir": _initialize,
    "hydra.initialize_config_module": _initialize_module,
    **or_unseen(
        {
            "hydra.compose": _compose_call,
            "hydra.utils.instantiate": _instantiate,
            "hydra.utils.call": _instantiate,
        }
    ),
    **dict.fromkeys(
        ("hydra.utils.get_class", "hydra.utils.get_method", "hydra.utils.get_object"),
        lambda m, a: locate(m, a.first()),
    ),
}
