"""YAML, JSON and TOML as trees of settings. Only data is loaded, and a broken text is None."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import Any

from autofix import limits
from autofix.model.configuration import Setting, Tree

_REFERENCE = re.compile(r"\$\{([^${}]*)\}")
_MANDATORY = "???"


class _TooLargeError(ValueError):
    pass


def parse_data(text: str, suffix: str, path: str = "") -> Tree | None:
    """Parse a text into settings that give `path` as their file, or give None if it is broken."""
    if not text or len(text) > limits.DATA_FILE_SIZE:
        return None
    try:
        return _tree(_load(text, suffix), path, (), count())
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
        return None  # PyYAML lets any of these out of a value that does not fit its tag


def _load(text: str, suffix: str) -> object:
    if suffix == ".json":
        return json.loads(text)
    if suffix == ".toml":
        from autofix.backports import load_toml

        return load_toml(text)
    import yaml

    try:
        _require_small(text)
        return yaml.load(text, _data_loader())
    except yaml.YAMLError as error:
        raise ValueError from error


@cache
def _data_loader() -> Any:
    """PyYAML's safe loader, for which a tag that would build an object is an unknown value."""
    import yaml

    loader: Any = type("DataLoader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {})
    loader.add_constructor(None, lambda loader, node: ...)
    return loader


def _require_small(text: str) -> None:
    """Refuse a text that aliases and merge keys would blow up, before anything is built."""
    import yaml

    total, sizes, opened = 0, dict[object, int](), list[tuple[object, int]]()
    for event in yaml.parse(text, _data_loader()):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            sizes[event.anchor] = limits.DATA_VALUES  # an alias within it would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if total > limits.DATA_VALUES or len(opened) > limits.DATA_DEPTH:
            raise _TooLargeError


def _tree(data: object, path: str, keys: tuple[str, ...], counter: Iterator[int]) -> Tree:
    if next(counter) > limits.DATA_VALUES or len(keys) > limits.DATA_DEPTH:
        raise _TooLargeError
    if isinstance(data, dict):
        return {str(k): _tree(each, path, (*keys, str(k)), counter) for k, each in data.items()}
    if isinstance(data, list):
        return [_tree(each, path, (*keys, str(n)), counter) for n, each in enumerate(data)]
    is_plain = data is None or (isinstance(data, (str, int, float)) and data != _MANDATORY)
    return Setting(path, ".".join(keys), data if is_plain else ...)


def settings_in(tree: Tree) -> Iterator[Setting]:
    if isinstance(tree, Setting):
        yield tree
    else:
        for each in tree.values() if isinstance(tree, dict) else tree:
            yield from settings_in(each)


def merged(base: Tree | None, over: Tree) -> Tree:
    """Lay one tree over another. Mappings are joined key by key, and anything else is replaced."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: merged(base.get(key), each) for key, each in over.items()}
    return over


def interpolated(root: Tree) -> Tree:
    """The tree with OmegaConf's `${a.b}` replaced. What a resolver computes is unknown."""
    counter = count()

    def resolve(tree: Tree, keys: tuple[str, ...], depth: int) -> Tree:
        if next(counter) > limits.DATA_VALUES or depth > limits.DATA_DEPTH:
            return Setting("", "", ...)
        if isinstance(tree, dict):
            return {k: resolve(each, (*keys, k), depth + 1) for k, each in tree.items()}
        if isinstance(tree, list):
            return [resolve(each, (*keys, str(n)), depth + 1) for n, each in enumerate(tree)]
        if not isinstance(tree.value, str) or "${" not in tree.value:
            return tree
        parts = _REFERENCE.split(tree.value)
        places = [_place(reference, keys) for reference in parts[1::2]]
        found = [resolve(_at(root, place), place, depth + 1) for place in places]
        if len(found) == 1 and not parts[0] + parts[2]:
            return found[0]
        values = [getattr(each, "value", ...) for each in found]
        parts[1::2] = map(str, values)
        is_known = ... not in values and sum(map(len, parts)) <= limits.FOLDED_TEXT
        text = "".join(parts) if is_known else "${"
        return tree._replace(value=... if "${" in text else text)

    return resolve(root, (), 0)


def _place(reference: str, own: tuple[str, ...]) -> tuple[str, ...]:
    """The keys that a reference names.

    Each leading dot goes up a level from the key that holds it.
    """
    name = reference.strip().lstrip(".")
    ups = len(reference.strip()) - len(name)
    return (*own[:-ups], *name.split("."))


def _at(tree: Tree, keys: tuple[str, ...]) -> Tree:
    for key in keys:
        if isinstance(tree, list):
            tree = {str(n): each for n, each in enumerate(tree)}
        if isinstance(tree, Setting) or key not in tree:
            return Setting("", "", ...)
        tree = tree[key]
    return tree
