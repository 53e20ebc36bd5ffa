"""Recipes: the mappings of a configuration that name a class, and give its arguments."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from autofix import limits
from autofix.index.data_files import DataFiles, per_project
from autofix.index.data_formats import settings_in
from autofix.index.hydra_groups import documents_with, other_options
from autofix.model.configuration import Setting, Tree

Mapping = dict[str, Tree]


class Recipe(NamedTuple):
    name: Setting
    """The setting that names the class."""
    mapping: Mapping
    """The mapping that holds the name."""

    def arguments(self, parameters: frozenset[str]) -> Mapping:
        """The class's arguments, beside its name or in a mapping of their own such as `params`."""
        inner = (v for k, v in self.mapping.items() if isinstance(v, dict) and k not in parameters)
        best = max([self.mapping, *inner], key=lambda each: len(parameters & each.keys()))
        return {key: each for key, each in best.items() if key in parameters}


@per_project
def recipes_of(files: DataFiles, class_name: str) -> list[Recipe]:
    """The recipes that name a class. Of those that differ only in sizes and rates, one is kept."""
    found: dict[object, Recipe] = {}
    for path in files.mentioning(class_name)[: limits.DATA_CANDIDATES]:
        for recipe in _in_file(files, path, class_name):
            found.setdefault(_outline(recipe.mapping), recipe)
    return list(found.values())


def last_word(setting: Setting) -> str:
    """The class's bare name: `Net` for `models.Net` and for `models:Net`."""
    text = setting.value if isinstance(setting.value, str) else ""
    return text.replace(":", ".").rpartition(".")[2]


def _in_file(files: DataFiles, path: str, class_name: str) -> Iterator[Recipe]:
    """The recipes of one file, as it stands and with each other option of their groups."""
    recipes = list(_recipes(documents_with(files, path, ()), class_name))
    yield from recipes
    drawn = {each.path for recipe in recipes for each in settings_in(recipe.mapping)} - {path, ""}
    others = [each for group in sorted(drawn) for each in other_options(files, group)]
    for other in others[: limits.DATA_CANDIDATES]:
        yield from _recipes(documents_with(files, path, (other,)), class_name)


def _recipes(tree: Tree, class_name: str) -> Iterator[Recipe]:
    if isinstance(tree, Setting):
        return
    if isinstance(tree, dict):
        names = [each for each in tree.values() if isinstance(each, Setting)]
        yield from (Recipe(each, tree) for each in names if last_word(each) == class_name)
    for each in tree.values() if isinstance(tree, dict) else tree:
        yield from _recipes(each, class_name)


def _outline(tree: Tree) -> object:
    if isinstance(tree, dict):
        return frozenset((key, _outline(each)) for key, each in tree.items())
    if isinstance(tree, list):
        return frozenset(map(_outline, tree))
    return bool(tree.value) if isinstance(tree.value, (int, float)) else tree.value
