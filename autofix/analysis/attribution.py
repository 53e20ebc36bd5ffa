"""Whose fault a violation is when a package takes part in it, and which of its layers does."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix import limits
from autofix.analysis.stacks import StackEntry, stack_entries
from autofix.domain.autograd import Violation
from autofix.domain.graph import point_of
from autofix.domain.storage import Role, Write
from autofix.domain.values import Frame, Instance, ProgramPoint
from autofix.index.installed import file_name
from autofix.index.mentions import imported_name
from autofix.interpreter.branches import BranchKey
from autofix.interpreter.machine import Machine
from autofix.libraries.pytorch.modules import tree_of
from autofix.model.hazards import HOOKED, HazardKind
from autofix.syntax.source import Source


def is_packages_own(m: Machine, violation: Violation) -> bool:
    """Whether the project has no part in a fault. Packages work, so we have then misread one."""
    write, backward = violation.write, violation.backward
    is_activation = violation.storage is not None and violation.storage.role is Role.ACTIVATION
    if backward and backward.point.frame.source.is_installed and not (write and is_activation):
        return True
    if violation.kind is HazardKind.TO_NUMPY:
        return violation.point.frame.source.is_model
    if write is None or not is_packages_write(write):
        return False
    if violation.kind is HazardKind.LEAF_WRITE:
        return violation.origin is None or violation.origin.frame.source.is_model
    cause = violation.origin or point_of(violation.node)
    if cause is None or violation.operation == HOOKED or is_flagged_by_project(write):
        return cause is None
    return _own_call(cause) == _own_call(write.point) and not _is_chosen_by_project(m, cause)


def is_packages_write(write: Write) -> bool:
    """Whether a package does the write. A layer that it has built counts, whoever calls that."""
    return any(each and each.frame.source.is_model for each in (write.point, write.flag_point))


def is_flagged_by_project(write: Write) -> bool:
    return write.flag_point is not None and _is_asked_for(write.flag_point, "inplace")


def _is_chosen_by_project(m: Machine, saved: ProgramPoint) -> bool:
    """Whether the project built the layer that saved, or named it to the package."""
    layer = layer_at(m, saved)
    return bool(layer and layer.made and _is_asked_for(layer.made, layer.cls.name))


def _is_asked_for(built: ProgramPoint, word: str) -> bool:
    call = _own_call(built)
    if call is None or not built.frame.source.is_model:
        return call is not None
    return any(word.lower() in each.lower() for each in _package_words(call[0].source, call[1]))


def _package_words(source: Source, call: ast.AST) -> Iterator[str]:
    """The keywords, strings and imported names in a call. The user's own names mean nothing."""
    for node in ast.walk(call):
        match node:
            case ast.keyword(str(word)) | ast.Constant(str(word)):
                yield word
            case ast.Name() | ast.Attribute():
                yield imported_name(source, node) or ""


def _own_call(point: ProgramPoint) -> StackEntry | None:
    return next(reversed(stack_entries(point)), None)


def layers_at(m: Machine, point: ProgramPoint) -> list[Instance]:
    """The modules whose calls were under way, innermost first."""
    return [e.module for e in m.log.layer_calls if e.start < point.time <= e.end]


def layer_at(m: Machine, point: ProgramPoint) -> Instance | None:
    """The innermost module that was running."""
    return next(iter(layers_at(m, point)), None)


def place_in_package(m: Machine, point: ProgramPoint | None) -> str:
    """The layer's path in the model and its file, if the point is in an installed package."""
    if point is None or not m.packages.are_read:
        return ""
    layers = layers_at(m, point)
    made = layers[0].made if layers else None
    inner = _installed_entry(point) or (_installed_entry(made) if made else None)
    if inner is None:
        return ""
    where = f"{file_name(inner[0].source)}:{inner[1].lineno}"
    path = tree_of(layers[-1]).get(layers[0], "").rstrip(".") if layers else ""
    return f"`{path}` ({where})" if path and "<" not in path else where


def _installed_entry(point: ProgramPoint) -> StackEntry | None:
    """The innermost place in a package on the stack, unless the project's code was called there."""
    for frame, node in reversed(point.stack()):
        if frame.source.is_installed or not frame.source.is_model:
            return (frame, node) if frame.source.is_installed else None
    return None


def guesses_behind(m: Machine, violation: Violation) -> dict[BranchKey, bool]:
    """The guesses of the packages' layers that save or write, innermost first, each reversed."""
    write = violation.write
    points = violation.origin or point_of(violation.node), write and write.point
    ranks: dict[BranchKey, int] = {}
    for point in (each for each in points if each and place_in_package(m, each)):
        frames = [frame for frame, _ in reversed(point.stack())]
        layers = layers_at(m, point)
        for key, guess in m.packages.guesses.items():
            for where in guess.frames:
                receiver = _receiver(where)
                found = [frames.index(where.host)] if where.host in frames else []
                found += [layers.index(receiver)] if receiver in layers else []
                if found:
                    ranks[key] = min(*found, ranks.get(key, found[0]))
    nearest = sorted(ranks, key=ranks.__getitem__)[: limits.REVERSED_GUESSES]
    return {key: not m.packages.guesses[key].outcome for key in nearest}


def _receiver(frame: Frame | None) -> Instance | None:
    """The object whose method the frame is, or has called the frame's function."""
    while frame is not None and frame.source.is_model:
        if frame.function and frame.function.owner:
            first = next(iter(frame.host.variables.values()), None)
            return first if isinstance(first, Instance) else None
        frame = frame.caller
    return None
