"""An autograd `Function` is called through an instance."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from autofix.analysis.hazards import Hazard, HazardKind
from autofix.index.fallbacks import is_version_guarded
from autofix.index.mentions import imported_name, mentions
from autofix.index.project import Project, module_path
from autofix.index.sites import names_in, nodes_in
from autofix.repair.blocks import names
from autofix.repair.candidates import Candidate, RepairContext, edits_of, retraining
from autofix.rewrite import statements
from autofix.rewrite.edits import Edit, replace
from autofix.rule import Explanation, Rule
from autofix.syntax.locating import location
from autofix.syntax.source import FunctionNode, Source

PAGE = """\
## The bug

Code from before torch 1.5 makes an instance of a custom `Function`, and calls that.

```python
reversed_features = Reverse(strength)(features)
```

## Why

A `Function` now has only static methods, and is run by `apply`. A class whose methods merely lack
`@staticmethod` still works through `apply`, and is left alone.

## The repair

Call `Reverse.apply(features, strength)`. The constructor's arguments move to `forward`, which
stores them on `ctx`. `backward` returns one more `None` for each of them. A class that keeps state
from call to call gets no fix.

## The wrong cure

`Reverse().forward(x)` runs, but skips the custom backward. Adding `@staticmethod` alone does not
end the error.

## When the repair is unsafe

Always: code outside the project may make instances of the class too.
"""
_BASES = (
    "torch.autograd.Function",
    "torch.autograd.function.Function",
    "torch.autograd.function.InplaceFunction",
)
_Use = tuple[Source, ast.Call]


class LegacyFunction(Rule):
    name = "legacy-function"
    summary = "An autograd `Function` is called through an instance."
    page = PAGE
    words = ("Function)",)

    def scan(self, project: Project, source: Source) -> Iterator[Hazard]:
        for cls in source.tree.body:
            if not isinstance(cls, ast.ClassDef) or "__call__" in _methods(cls):
                continue
            if any(
                imported_name(source, base) in _BASES for base in cls.bases
            ) and "forward" in _methods(cls):
                called = [use for use in _instances(project, source, cls) if _is_called(*use)]
                if called:
                    place, first = location(source, cls.bases[0]), location(*called[0])
                    yield Hazard(HazardKind.DETECTED, place, written=(first,), rule=self.name)

    def explain(self, hazard: Hazard) -> Explanation:
        return Explanation(
            "this Function is called through an instance, which torch no longer allows",
            "A Function is now run by `apply`, and its static methods keep their state on `ctx`.",
            "Legacy autograd function with non-static forward method is deprecated",
            advice="Make `forward` and `backward` static, pass the settings to `apply`, and keep "
            "what must last from call to call on the module that calls it.",
            written="the instance is made here",
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        if located := context.locate(context.hazard.blame):
            source, cls = located[0], located[0].statement(located[1])
            assert isinstance(cls, ast.ClassDef)
            if (settings := _settings(source, cls)) is not None:
                uses = [
                    _applied(*use, settings) for use in _instances(context.project, source, cls)
                ]
                yield retraining(
                    edits_of(_made_static(source, cls, settings), *uses),
                    f"Make the methods static, and call `{cls.name}.apply`.",
                    "Any code outside this project that makes an instance must change too.",
                )


@dataclass(frozen=True)
class _Settings:
    """What a constructor takes, and does."""

    defaults: dict[str, str | None]
    assignments: list[str]


def _methods(cls: ast.ClassDef) -> dict[str, FunctionNode]:
    return {each.name: each for each in cls.body if isinstance(each, FunctionNode)}


def _instances(project: Project, home: Source, cls: ast.ClassDef) -> Iterator[_Use]:
    for source, node in mentions(project, project.paths, [cls.name]):
        call = source.parents.get(node)
        if not (isinstance(call, ast.Call) and call.func is node):
            continue
        dotted = (imported_name(source, node) or "").rpartition(".")[0]
        if source.path == home.path:
            yield source, call
        elif dotted:
            level = len(dotted) - len(dotted.lstrip("."))
            module = project.resolve(source.path, dotted.lstrip("."), level)
            if module is not None and f"{module_path(home.path)}/".startswith(f"{module}/"):
                yield source, call


def _is_called(source: Source, call: ast.Call) -> bool:
    match source.parents[call]:
        case ast.Call(callee):
            return callee is call and not is_version_guarded(source, call)
        case ast.Assign([ast.Name() | ast.Attribute() as target]):
            uses = _uses(source, target)
            return any(getattr(source.parents[each], "func", None) is each for each in uses)
    return False


def _uses(source: Source, target: ast.expr) -> list[ast.AST]:
    kind = ast.ClassDef if isinstance(target, ast.Attribute) else FunctionNode
    scope = next((each for each in source.ancestors(target) if isinstance(each, kind)), source.tree)
    reads = (each for each in nodes_in(scope) if isinstance(getattr(each, "ctx", 0), ast.Load))
    return [each for each in reads if ast.unparse(each) == ast.unparse(target)]


def _settings(source: Source, cls: ast.ClassDef) -> _Settings | None:
    """None if the class does more than keep its arguments for one call."""
    methods = _methods(cls)
    constructor = methods.pop("__init__", None)
    if methods.keys() != {"forward", "backward"} or len(cls.bases) > 1:
        return None
    if constructor is None:
        return _Settings({}, [])
    signature, assignments = constructor.args, []
    if (
        signature.vararg
        or signature.kwarg
        or signature.kwonlyargs
        or not _takes_plain(methods["forward"])
    ):
        return None
    for statement in constructor.body:
        match statement:
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], value) if (
                "self" not in names_in(source, value)
            ):
                assignments.append(f"ctx.{name} = {source.segment(value)}")
            case ast.Expr(ast.Constant() | ast.Call(ast.Attribute(attr="__init__"))):
                pass
            case _:
                return None
    changed = names([*methods["forward"].body, *methods["backward"].body], ast.Store)
    given = [each.arg for each in signature.args[1:]]
    if changed & names(constructor.body, ast.Store) or names_in(source, methods["forward"]) & set(
        given
    ):
        return None
    defaults = [None] * (len(given) - len(signature.defaults)) + [
        source.segment(e) for e in signature.defaults
    ]
    return _Settings(dict(zip(given, defaults, strict=True)), assignments)


def _takes_plain(method: FunctionNode) -> bool:
    return not (method.args.vararg or method.args.kwarg or method.args.defaults)


def _made_static(source: Source, cls: ast.ClassDef, settings: _Settings) -> list[Edit] | None:
    methods = _methods(cls)
    forward, backward, edits = methods["forward"], methods["backward"], list[Edit]()
    if constructor := methods.get("__init__"):
        edits += statements.remove_definition(source, constructor)
    for method in (forward, backward):
        if not method.decorator_list:
            edits.append(statements.insert_before(source, method, "@staticmethod"))
        edits += [
            Edit(source.path, *source.offsets(cast(ast.expr, node)), "ctx")
            for node in ast.walk(method)
            if getattr(node, "id", None) == "self" or (type(node) is ast.arg and node.arg == "self")
        ]
    if settings.defaults:
        end = source.offsets(cast(ast.expr, forward.args.args[-1]))[1]
        edits.append(
            Edit(source.path, end, end, "".join(f", {each}" for each in settings.defaults))
        )
    first = forward.body[ast.get_docstring(forward) is not None]
    if settings.assignments:
        separator = statements.newline(source, first.lineno) + statements.indentation(source, first)
        edits.append(statements.insert_before(source, first, separator.join(settings.assignments)))
    for node in ast.walk(backward) if settings.defaults else ():
        if isinstance(node, ast.Return) and node.value is not None:
            last = node.value.elts[-1] if isinstance(node.value, ast.Tuple) else None
            if last is None and len(forward.args.args) > 2:
                return None
            end = source.offsets(last or node)[1]
            edits.append(Edit(source.path, end, end, ", None" * len(settings.defaults)))
    return edits


def _applied(source: Source, made: ast.Call, settings: _Settings) -> Edit | None:
    given = dict(zip(settings.defaults, map(source.segment, made.args), strict=False))
    given |= {each.arg or "": source.segment(each.value) for each in made.keywords}
    values = [given.get(name, default) for name, default in settings.defaults.items()]
    apply = f"{source.segment(made.func)}.apply"
    match source.parents[made]:
        case ast.Call(callee, inputs, []) as call if callee is made and all(values):
            return replace(
                source,
                call,
                f"{apply}({', '.join([*map(source.segment, inputs), *filter(None, values)])})",
            )
        case ast.Assign([target]) if not values:
            is_only_called = all(
                getattr(source.parents[e], "func", None) is e for e in _uses(source, target)
            )
            return replace(source, made, apply) if is_only_called else None
    return None


RULE = LegacyFunction()
