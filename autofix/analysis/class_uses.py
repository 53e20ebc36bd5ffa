"""How a project uses a module's class, as far as the call graph shows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from autofix.analysis.entries import Mode
from autofix.analysis.launchers import Start, callers_of, is_trainer, is_update, outermost_callers
from autofix.analysis.records import ClassUses, RunRecord
from autofix.index.call_graph import CallGraph
from autofix.index.function_facts import FunctionFacts, is_test_file


def class_uses(
    graph: CallGraph, functions: Iterable[FunctionFacts], records: Iterable[RunRecord]
) -> ClassUses:
    classes = {r.entry.owner for r in records if any(each.is_assumed for each in r.hazards)}
    return ClassUses(
        frozenset(each for each in classes if _is_fed_with_data(graph, *each)),
        frozenset(each for each in classes if _is_exported(graph, *each)),
        frozenset((each.path, each.line) for each in _trainers(graph, functions)),
    )


def _trainers(graph: CallGraph, functions: Iterable[FunctionFacts]) -> Iterator[FunctionFacts]:
    for each in filter(is_trainer, functions):
        yield each
        members = graph.catalogue.members(each.path, each.class_name)
        yield from filter(None, [each.class_name and members.get("__init__")])


def _is_fed_with_data(graph: CallGraph, path: str, class_name: str | None) -> bool:
    """Whether a module is a whole network of the project's training, and no part of another."""
    catalogue = graph.catalogue
    body = catalogue.members(path, class_name).get("")
    if body is None:
        return False
    start = Start.of(body)
    if any(each.entry.mode is Mode.FORWARD for each in callers_of(graph, start)):
        return False
    callers = [each.function for each in outermost_callers(graph, start)]
    if callers := [each for each in callers if not is_test_file(each.path) and each.path != path]:
        return any(map(is_update, callers))
    if body.decorators:
        return False  # it may be registered as a part
    is_imported = any(
        not is_test_file(each) for each in graph.scopes(path, class_name or "").keys() - {path}
    )
    by_name = (
        p for word in ("import_module", "__import__") for p in catalogue.files_mentioning(word)
    )
    return not is_imported and any(not is_test_file(each) for each in by_name)


def _is_exported(graph: CallGraph, path: str, class_name: str | None) -> bool:
    scopes = graph.scopes(path, class_name) if class_name else {}
    script = graph.catalogue.members(path, None).get(None)
    is_listed = script is not None and script.names >= {"__all__", f"'{class_name}"}
    return is_listed or any(
        each.endswith("__init__.py") and class_name in scopes[each] for each in scopes
    )
