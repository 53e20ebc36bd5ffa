"""The entries that stand for a function, and for its callers."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from autofix import limits
from autofix.analysis.entries import Entry, Mode
from autofix.index.call_graph import CallGraph, closeness
from autofix.index.catalogue import Catalogue, Owner
from autofix.index.function_facts import FunctionFacts, is_test_file, is_test_name
from autofix.index.sites import SiteKind
from autofix.model.hazards import Hazard, WriteKind

_FRAMEWORK_HOOKS = ("training_step", "compute_loss")
_TRAINERS = ("Trainer", ".Trainer", "Seq2SeqTrainer", ".Seq2SeqTrainer")
_SCHEDULE_GETTER = "get_forward_backward_func"
"""The function that gives Megatron's schedule, which runs the forward and the backward pass."""
_BUILDERS = ("", "__init__", "__post_init__")


class Start(NamedTuple):
    """A function, on the class that it is run on, with the names that lead from it to a goal."""

    function: FunctionFacts
    owner: Owner | None
    via: tuple[str, ...] = ()

    @classmethod
    def of(cls, function: FunctionFacts) -> Start:
        return cls(function, (function.path, function.class_name) if function.class_name else None)

    @property
    def key(self) -> tuple[FunctionFacts, Owner | None]:
        """What two starts share if they run the same code, however they were reached."""
        return self.function, self.owner

    @property
    def entry(self) -> Entry:
        function, (path, class_name) = self.function, self.owner or (self.function.path, None)
        is_module = class_name is not None and function.name in (*_BUILDERS, "forward", "backward")
        name = "forward" if is_module and not is_update(function) else function.name
        if class_name and name in _FRAMEWORK_HOOKS:
            mode = Mode.FRAMEWORK
        elif (
            name is None
            or is_update(function)
            or (class_name is None and _is_main(function) and not is_test_name(name))
        ):
            mode = Mode.TRAIN
        else:
            mode = Mode.FORWARD if is_module else Mode.SCREEN
        return Entry(path, class_name, name or None, mode, via=self.via)


def is_update(function: FunctionFacts) -> bool:
    """Whether the function backpropagates or starts a trainer.

    A `backward` that calls `backward` does not count: it only hands on what its caller asks for.
    """
    starts_trainer = ".train" in function.names and not function.names.isdisjoint(_TRAINERS)
    starts_trainer |= _SCHEDULE_GETTER in function.names
    return (function.has(SiteKind.BACKWARD) or starts_trainer) and function.name not in (
        "backward",
        "",
    )


def is_hook(function: FunctionFacts) -> bool:
    return function.class_name is not None and function.name in _FRAMEWORK_HOOKS


def is_trainer(function: FunctionFacts) -> bool:
    """Whether the function trains a model outside the tests."""
    return (is_update(function) or is_hook(function)) and not is_test_file(function.path)


def on_subclasses(graph: CallGraph, start: Start) -> Iterator[Start]:
    """The start on each subclass that inherits the method, and supplies its hooks and its parts."""
    name = start.function.name or ""
    subclasses = graph.subclasses(start.owner) if start.owner else []
    keeping = (each for each in subclasses if graph.method(each, name) is start.function)
    for _, subclass in zip(range(limits.SUBCLASSES), keeping, strict=False):
        yield start._replace(owner=subclass)


def users_of_layer(graph: CallGraph, hazard: Hazard) -> Iterator[Start]:
    """The other methods that call a failing in-place layer, since it may fail in each subclass."""
    built, (class_name, _, method) = hazard.blame, hazard.blame.scope.partition(".")
    called = re.match(r"self(\.\w+)\(", hazard.written[-1].code) if hazard.written else None
    if hazard.write is WriteKind.LAYER and method == "__init__" and called:
        for owner in graph.subclasses((built.path, class_name)):
            members = graph.catalogue.members(*owner).values()
            yield from (Start.of(each) for each in members if called[1] in each.names)


def callers_of(graph: CallGraph, start: Start) -> Iterator[Start]:
    function, owner = start.function, start.owner
    own = (*start.via, owner[1]) if owner else start.via
    module = function.path.removesuffix("/__init__.py").removesuffix(".py").rpartition("/")[2]
    for caller, name in graph.callers(function, owner):
        is_own_script = caller.name is None and caller.path == function.path
        if is_own_script and _is_main(function) and not is_update(function):
            continue  # an update may still be one round of the script's loop
        found = Start.of(caller)._replace(via=tuple(sorted({*own, name, module})))
        if owner and found.owner in graph.lineage(owner):
            found = found._replace(owner=owner)
        if found.owner and caller.name in _BUILDERS and not graph.method(found.owner, "forward"):
            yield from _users_of_parts(graph, found)
        yield found


def _is_main(function: FunctionFacts) -> bool:
    """Whether the function takes and returns nothing, so that its script would add nothing."""
    return not function.takes_arguments and "return" not in function.names


def _users_of_parts(graph: CallGraph, builder: Start) -> Iterator[Start]:
    """The methods of a trainer or an agent that may use what its constructor builds."""
    assert builder.owner is not None
    for owner in graph.lineage(builder.owner):
        for method in graph.catalogue.members(*owner).values():
            if is_update(method) or is_hook(method) or method.name == "__call__":
                yield builder._replace(function=method)


def outermost_callers(graph: CallGraph, update: Start) -> list[Start]:
    """The callers of an update. Nearby ones that nothing calls come first, as they see the most."""
    found, level = {update.key: (0, update)}, [update]
    tops = set()
    for depth in range(1, limits.CALLER_DEPTH + 1):
        above: dict[tuple[object, ...], Start] = {}
        for start in level:
            callers = list(callers_of(graph, start))
            tops.update([] if callers else [start.key])
            above |= {each.key: each for each in callers[::-1] if each.key not in found}
        level = sorted(above.values(), key=lambda each: _distance(each, update))
        del level[limits.CALLERS_A_LEVEL :]
        found |= {each.key: (depth, each) for each in level}
    del found[update.key]

    def rank(each: tuple[int, Start]) -> tuple[object, ...]:
        is_test, far = _distance(each[1], update)
        path = each[1].function.path
        sees_it = path in graph.scopes(
            *(update.owner or (update.function.path, update.function.name or ""))
        )
        return is_test, each[1].key not in tops, far, not sees_it, each[0]

    ranked = sorted(found.values(), key=rank)
    # Should the outermost lose its way, the direct caller may still get there.
    direct = [each for each in ranked[1:] if each[0] == 1 and not _distance(each[1], update)[0]]
    return list(dict.fromkeys(start for _, start in [*ranked[:1], *direct[:1], *ranked[1:]]))


def _distance(caller: Start, callee: Start) -> tuple[bool, int]:
    path = caller.function.path
    return is_test_file(path) or caller.entry.is_test, -closeness(path, callee.function.path)


def functions_around(catalogue: Catalogue, targets: Collection[str]) -> list[FunctionFacts]:
    """The functions of the targets, and of related files whose runs may show a bug in a target."""
    related = dict.fromkeys(sorted(targets))
    most = len(related) + limits.RELATED_FILES
    if not related.keys() >= set(catalogue.project.paths):
        for step in (catalogue.all_importers, catalogue.imported_files):
            pending = list(related)
            while pending and len(related) < most:
                new = [each for each in step(pending.pop(0)) if each not in related]
                related |= dict.fromkeys(new[: most - len(related)])
                pending += new
    return [
        function
        for path in sorted(related)
        for function in catalogue.facts(path).functions
        if path in targets or len(related) < most or is_update(function)
    ]


def trainers_above(graph: CallGraph, start: Start, *, by_parts: bool = False) -> list[Start]:
    """The updates and forward passes that may call the start: only there can a graph be waiting.

    `by_parts` also counts the modules whose constructors are handed the start.
    """
    found, seen, pending = [], {start.key}, [start]
    for each in pending:
        for caller in callers_of(graph, each):
            function = caller.function
            is_builder = function.name in _BUILDERS
            if caller.key in seen or is_test_file(function.path) or (is_builder and not by_parts):
                continue
            seen.add(caller.key)
            has_forward = is_builder and caller.owner and graph.method(caller.owner, "forward")
            if (
                is_update(function)
                or is_hook(function)
                or function.name == "forward"
                or has_forward
            ):
                found.append(caller)
            elif len(pending) < limits.CALLERS_A_LEVEL * limits.CALLER_DEPTH:
                pending.append(caller)
    return found
