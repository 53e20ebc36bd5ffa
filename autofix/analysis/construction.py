"""The arguments that the project's configuration gives a class whose caller is unseen."""

from __future__ import annotations

import ast

from autofix import limits
from autofix.analysis.entries import Entry, Mode
from autofix.domain.tensors import Unknown
from autofix.domain.values import Arguments, Class, Function, Value
from autofix.index.data_formats import settings_in
from autofix.index.recipes import Recipe, last_word, recipes_of
from autofix.interpreter.branches import Branch, branch_key, setting_key
from autofix.interpreter.calls import default_value
from autofix.interpreter.classes import member_of
from autofix.interpreter.configured import value_of
from autofix.interpreter.defaults import is_dataclass, with_defaults
from autofix.interpreter.dotted_names import locate
from autofix.interpreter.machine import Machine
from autofix.libraries.hydra import CLASS_PATH, TARGET, built
from autofix.libraries.pytorch.modules import MODULE

_NO_RECIPE = "-"


def configure(
    m: Machine, entry: Entry, cls: Class, constructor: Function, arguments: Arguments
) -> None:
    """Replace each argument of the constructor for which the project has a value."""
    signature = constructor.node.args
    names = [each.arg for each in signature.posonlyargs + signature.args][1:]
    declared = _declared_classes(m, constructor)
    for name, value in {
        **dict(zip(names, arguments.positional, strict=True)),
        **arguments.named,
    }.items():
        kind = declared.get(name)
        if isinstance(value, Unknown) and kind and not (kind.is_open or kind.inherits(MODULE)):
            value.is_computed = True
    defaults = {
        name: with_defaults(m, kind) for name, kind in declared.items() if is_dataclass(kind)
    }
    for name, value in {**_from_recipe(m, entry, cls, constructor), **defaults}.items():
        if name in names:
            arguments.positional[names.index(name)] = value
        else:
            arguments.named[name] = value


def _declared_classes(m: Machine, constructor: Function) -> dict[str, Class]:
    """The project's class that each parameter is annotated with."""
    signature, found = constructor.node.args, dict[str, Class]()
    for parameter in (*signature.args[1:], *signature.kwonlyargs):
        match parameter.annotation:
            case (
                (ast.Name() as name)
                | ast.Subscript(ast.Name("Optional"), ast.Name() as name)
                | ast.BinOp(ast.Name() as name, ast.BitOr(), ast.Constant(None))
            ):
                kind = default_value(m, constructor, name)
                is_optional = name is not parameter.annotation
                if isinstance(kind, Class) and not (is_optional and is_dataclass(kind)):
                    found[parameter.arg] = kind
    return found


def _from_recipe(m: Machine, entry: Entry, cls: Class, constructor: Function) -> dict[str, Value]:
    signature, found = constructor.node.args, dict[str, Value]()
    parameters = [*signature.args[1:], *signature.kwonlyargs]
    names = frozenset(each.arg for each in parameters)
    recipes = [each for each in recipes_of(m.project.data_files, cls.name) if each.arguments(names)]
    recipe = _chosen(m, entry, cls, constructor, [e for e in recipes if _means(m, e, cls)])
    for name, tree in recipe.arguments(names).items() if recipe else ():
        m.node, value = constructor.node, value_of(m, tree)
        is_built = recipe and not recipe.mapping.keys().isdisjoint((TARGET, CLASS_PATH))
        found[name] = built(m, value, Arguments([])) if is_built else value
    return found


def _means(m: Machine, recipe: Recipe, cls: Class) -> bool:
    """Whether the recipe names this class. A dotted name must not lead to a namesake."""
    return "." not in recipe.name.value or locate(m, value_of(m, recipe.name)) is cls


def _chosen(
    m: Machine, entry: Entry, cls: Class, constructor: Function, recipes: list[Recipe]
) -> Recipe | None:
    """The recipe that this path builds the class from.

    Each recipe is a path, and so is the class with no recipe, as users may give it anything.
    """
    if not recipes:
        return None
    chooser = m.chooser
    others = chooser.wanted_names - {entry.class_name}

    def is_sought(recipe: Recipe) -> bool:
        return not others.isdisjoint(map(last_word, settings_in(recipe.mapping)))

    ranked = sorted(recipes, key=is_sought, reverse=True)[: limits.RECIPES]
    words: dict[str, Recipe | None] = {str(recipes.index(each)): each for each in ranked}
    # A forward pass shows the most on its own, and an update needs its networks.
    is_plain = entry.mode in (Mode.FORWARD, Mode.SCREEN) and not is_sought(ranked[0])
    words = {_NO_RECIPE: None, **words} if is_plain else {**words, _NO_RECIPE: None}
    option = branch_key(constructor.scope.source, constructor.node)
    planned = chooser.planned_setting(option)
    chosen = planned if planned in words else next(iter(words))
    method = member_of(m, cls, entry.name or "")
    users = [each for each in (constructor, method) if isinstance(each, Function)]
    for word in words:
        branch = Branch(word == chosen, {each.node: each.scope.source for each in users})
        if word == _NO_RECIPE and entry.mode not in (Mode.FORWARD, Mode.SCREEN):
            branch = Branch(branch.taken, is_fallback=True)
        chooser.branches[setting_key(option, word)] = branch
    return words[chosen]
