"""Values from a configuration. Each is only a default, which a plan may override."""

from __future__ import annotations

from typing import Any

from autofix.domain.values import NO_HINT, TRUE, Const, Dict, Kind, NonTensor, Seq, Value
from autofix.interpreter.branches import declaration_key
from autofix.interpreter.machine import Machine
from autofix.model.configuration import Setting, Tree


def option(identity: int, default: Any, setting: Setting | None = None) -> NonTensor:
    is_number = isinstance(default, (int, float)) and not isinstance(default, bool)
    hint = NO_HINT if default is ... else default
    made = NonTensor(identity, Kind.NUMBER if is_number else Kind.OTHER, hint)
    made.setting = None if hint is NO_HINT else setting
    return made


def declared(m: Machine, identity: int, setting: Setting) -> NonTensor:
    """An option that has, from the start, any value that the plan gives to its declaration."""
    if isinstance(setting.value, str):
        planned = m.chooser.planned_setting(declaration_key(setting))
        m.chooser.constants.update({} if planned is None else {identity: planned})
    return option(identity, setting.value, setting)


def value_of(m: Machine, tree: Tree) -> Value:
    """The value of a piece of configuration.

    A setting has one term wherever it is used, so that the branches on it agree.
    """
    if isinstance(tree, Setting):
        identity = hash((*tree[:2], repr(tree.value))) if tree.key else m.unique(hash("setting"))
        return declared(m, identity, tree)
    if isinstance(tree, dict):
        return loaded(m, Dict.of({key: value_of(m, each) for key, each in tree.items()}))
    if all(isinstance(each, Setting) and not isinstance(each.value, str) for each in tree):
        return NonTensor(m.unique(hash("sizes")))  # how many there are is as free as each of them
    return Seq([value_of(m, each) for each in tree], exact=False)


def loaded(m: Machine, mapping: Dict) -> Dict:
    mapping.exact, mapping.loaded = False, m.unique(hash("configuration"))
    return mapping


def is_loaded(value: Value | None) -> bool:
    return isinstance(value, Dict) and value.loaded is not None


def absent(mapping: Dict, key: Value, default: Value | None = None) -> Value:
    """The value of a key that this file lacks. It is unknown, as the user may give another file."""
    identity = hash((mapping.loaded, key.term()))
    if default is None:
        return NonTensor(identity)
    return option(identity, default.value) if isinstance(default, Const) else default


def presence(mapping: Dict, key: Value) -> Value:
    """The outcome of `key in mapping`.

    It is only a hint, as another file may differ, unless the program has set the key itself.
    """
    entry = mapping.entries.get(key.term())
    setting = getattr(entry[1], "setting", None) if entry else None
    if setting and setting.path.endswith(".py"):
        return TRUE
    return NonTensor(hash(("in", mapping.loaded, key.term())), hint=entry is not None)
