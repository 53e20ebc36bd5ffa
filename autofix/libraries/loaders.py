"""The libraries through which a program finds, loads and wraps its configuration."""

from __future__ import annotations

from collections.abc import Callable

from autofix import limits
from autofix.domain.values import (
    Arguments,
    Class,
    Const,
    Dict,
    Instance,
    Seq,
    Value,
    tuple_of,
)
from autofix.index.data_files import loaded_tree
from autofix.index.data_formats import interpolated, parse_data
from autofix.index.data_paths import files_at, is_whole_name
from autofix.index.hydra_groups import YAML_SUFFIXES
from autofix.index.sites import names_in
from autofix.interpreter import defaults, dotted_names, texts
from autofix.interpreter.configured import is_loaded, loaded, value_of
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Builtin, Handler
from autofix.model.configuration import Tree

Reading = Callable[[Machine, Arguments], Value | None]
"""A handler that gives None where it knows no more than of any unseen call."""


def or_unseen(readings: dict[str, Reading]) -> dict[str, Handler]:
    def handler(name: str, read: Reading) -> Handler:
        return lambda m, a: read(m, a) or m.library.call_external(m, name, a)

    return {name: handler(name, read) for name, read in readings.items()}


def file_meant(m: Machine, spelling: str, suffixes: tuple[str, ...]) -> str | None:
    """The data file that a path means.

    Failing a name, it is the one whose keys the code uses most.
    """
    sources = list(dict.fromkeys(frame.source for frame, _ in m.here().user_stack()))
    files = m.project.data_files
    paths = files_at(files, spelling, sources[-1].path if sources else "", suffixes)
    if is_whole_name(spelling) or not paths:
        return next(iter(paths), None)
    used = [names_in(source, source.tree) for source in sources]
    wanted = {path for name in m.chooser.wanted_names for path in files.mentioning(name)}

    def fit(path: str) -> int:
        keys = tree if isinstance(tree := loaded_tree(files, path), dict) else {}
        count = sum(any(f".{k}" in names or f"'{k}" in names for names in used) for k in keys)
        return count if count >= min(limits.KEYS_OF_A_FIT, len(keys) / 2) else 0

    return max(filter(fit, paths), key=lambda path: (path in wanted, fit(path)), default=None)


def _loader(*suffixes: str, takes_text: bool = True) -> Reading:
    def load(m: Machine, arguments: Arguments) -> Value | None:
        given = arguments.first()
        text = texts.likely_value(m, given)
        tree: Tree | None
        if takes_text and isinstance(text, str):
            tree = (written := parse_data(text, suffixes[0])) and interpolated(written)
        else:
            path = file_meant(m, texts.spelling(m, given), suffixes)
            tree = loaded_tree(m.project.data_files, path) if path else None
        m.note_guess()
        return value_of(m, tree) if tree else None

    return load


def _wrapped(m: Machine, arguments: Arguments) -> Value | None:
    """Model one of the many dictionary classes whose keys are also attributes."""
    given = arguments.first()
    if defaults.is_dataclass(given) and isinstance(given, Class):
        given = defaults.with_defaults(m, given)
    if isinstance(given, Instance) and defaults.is_dataclass(given.cls):
        fields = {k: _wrapped(m, Arguments([v])) or v for k, v in given.attributes.items()}
        return loaded(m, Dict.of(fields))
    if arguments.positional:
        return given if is_loaded(given) else None
    is_spread = arguments.is_open and arguments.named
    return loaded(m, Dict.of(arguments.named)) if is_spread else None


def _create(m: Machine, arguments: Arguments) -> Value | None:
    given = arguments.first()
    if isinstance(given, Const) and isinstance(given.value, str):
        return _loader(*YAML_SUFFIXES)(m, arguments)
    return (
        loaded(m, Dict(dict(given.entries))) if isinstance(given, Dict) else _wrapped(m, arguments)
    )


def _merged(m: Machine, base: Value | None, over: Value, depth: int) -> Value:
    if not (depth and isinstance(base, Dict) and isinstance(over, Dict)):
        return over
    old = base.named()
    new = {key: _merged(m, old.get(key), each, depth - 1) for key, each in over.named().items()}
    return loaded(m, Dict.of(old | new))


def _merge(m: Machine, arguments: Arguments) -> Value | None:
    """Merge configurations.

    An unknown one, such as a command line, overrides nothing by default.
    """
    total = None
    for each in arguments.positional:
        if part := _create(m, Arguments([each])):
            total = _merged(m, total, part, limits.CONTAINER_DEPTH)
    return total


def _from_command_line(m: Machine, arguments: Arguments) -> Value | None:
    cls = arguments.first()
    is_known = isinstance(cls, Class) and defaults.is_dataclass(cls)
    return defaults.with_defaults(m, cls) if is_known and isinstance(cls, Class) else None


def _dataclass_parser(m: Machine, arguments: Arguments) -> Value:
    given = arguments.first()
    classes = given.items if isinstance(given, Seq) else [given]

    def parse(m: Machine, _: Arguments) -> Value:
        return tuple_of(*[_from_command_line(m, Arguments([c])) or m.unknown() for c in classes])

    methods = ("parse_args_into_dataclasses", "parse_json_file", "parse_yaml_file", "parse_dict")
    return loaded(m, Dict.of(dict.fromkeys(methods, Builtin(parse))))


def _path(m: Machine, arguments: Arguments) -> Value:
    return texts.joined(m, hash(("path", arguments.term())), arguments.positional, "/")


_YAML = ("load", "safe_load", "full_load", "unsafe_load")
_WRAPPERS = (
    *("addict.Dict", "attrdict.AttrDict", "box.Box", "dotmap.DotMap", "easydict.EasyDict"),
    *("ml_collections.ConfigDict", "munch.Munch", "munch.Munch.fromDict", "munch.munchify"),
    *("omegaconf.DictConfig", "omegaconf.OmegaConf.structured", "omegaconf.OmegaConf.to_object"),
    *("omegaconf.OmegaConf.to_container", "yacs.config.CfgNode"),
)
_PATHS = (
    *("os.path.join", "os.path.abspath", "os.path.realpath", "os.path.expanduser"),
    *("os.path.normpath", "os.fspath", "pathlib.Path", "hydra.utils.to_absolute_path"),
)
LOADERS: dict[str, Handler] = {
    **or_unseen(
        {
            **{f"yaml.{name}": _loader(*YAML_SUFFIXES) for name in _YAML},
            **{f"ruamel.yaml.{name}": _loader(*YAML_SUFFIXES) for name in _YAML},
            **dict.fromkeys(("json.load", "json.loads"), _loader(".json")),
            **{f"{name}.loads": _loader(".toml") for name in ("toml", "tomli", "tomllib")},
            **{
                f"{name}.load": _loader(".toml", takes_text=False)
                for name in ("toml", "tomli", "tomllib")
            },
            "omegaconf.OmegaConf.load": _loader(*YAML_SUFFIXES, ".json", takes_text=False),
            "omegaconf.OmegaConf.create": _create,
            "omegaconf.OmegaConf.merge": _merge,
            **dict.fromkeys(_WRAPPERS, _wrapped),
            **dict.fromkeys(
                ("tyro.cli", "draccus.parse", "pyrallis.parse", "simple_parsing.parse"),
                _from_command_line,
            ),
        }
    ),
    "transformers.HfArgumentParser": _dataclass_parser,
    **dict.fromkeys(_PATHS, _path),
    "os.getenv": texts.environment_variable,
    "importlib.import_module": dotted_names.import_module,
    "importlib.util.find_spec": dotted_names.find_spec,
    "pydoc.locate": lambda m, a: dotted_names.locate(m, a.first()),
}
