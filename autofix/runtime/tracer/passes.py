"""Backward passes: each gets the values that were saved, and notes what torch would refuse."""

from __future__ import annotations

import threading
from contextlib import nullcontext
from typing import Any

import torch

from . import births, cuda_graphs, faults, graphs, refusals, stacks, steps
from .channel import SETTINGS
from .faults import Fault, Pass
from .graphs import Node
from .patches import EngineProxy, patch
from .saves import Save
from .writes import unwatched

_FREED_BY = "autofix.freed_by"
_MAY_SAVE_A_NUMBER = ("MulBackward0", "DivBackward0")
"""A Python number is saved and freed like a tensor, but no hook sees it."""
_running: list[tuple[int, Pass]] = []
_rerun = threading.local()
_current_node: Any = torch._C._current_autograd_node


class Engine(EngineProxy):
    """Stands in for autograd's engine, to see each pass through to its end."""

    def run_backward(self, outputs: Any, seeds: Any, keep: bool, *rest: Any, **named: Any) -> Any:
        births.flush_all()
        current = Pass(stacks.here(), graphs.below(graphs.roots_of(outputs)), keep)
        current.is_partial = bool(rest[1] if len(rest) > 1 else named.get("inputs"))
        kinds = {type(node) for node in current.nodes}
        runs_python = any(issubclass(k, torch.autograd.function.BackwardCFunction) for k in kinds)
        entry = threading.get_ident(), current
        _running.append(entry)
        try:
            # The graph is always kept, so that the run can go on where torch would stop.
            with nullcontext() if runs_python else unwatched():
                result = self._engine.run_backward(outputs, seeds, True, *rest, **named)
        except RuntimeError:
            if (SETTINGS["is_live"] or refusals.has_released) and refusals.is_refused(current):
                for node, save in refusals.saves_of(current):
                    current.faults += _faults_of(current, node, save)
            raise
        finally:
            _running.remove(entry)
            if not current.is_partial:
                _free_numbers(current)
            _keep_harmful(current)
            faults.report(current)
        if result and (rest[0] if rest else named.get("create_graph")):
            given = graphs.roots_of(each for each in seeds if each is not None)
            births.note_derivatives(result, [*current.nodes, *graphs.below(given)])
        if SETTINGS["is_live"]:
            refusals.finish(current)
        elif _is_short_of_memory():
            refusals.release(current)
        return result


def _is_short_of_memory() -> bool:
    """Whether a GPU may lack the room for the next graph and an optimizer's state beside this."""
    if not torch.cuda.is_initialized() or cuda_graphs.is_capturing:  # type: ignore[no-untyped-call]
        return False
    # Asking for the free memory of a device that the program does not use would take some of it.
    return any(
        (used := torch.cuda.memory_allocated(device))
        and used * 3 > torch.cuda.memory_reserved(device) + torch.cuda.mem_get_info(device)[0]
        for device in range(torch.cuda.device_count())
    )


def _free_numbers(current: Pass) -> None:
    for node in current.nodes:
        if type(node).__name__ in _MAY_SAVE_A_NUMBER:
            freed_by = node.metadata.get(_FREED_BY)
            if freed_by is not None:
                current.faults.append(Fault(node, freed_by=freed_by))
            elif not current.keeps_graph:
                node.metadata[_FREED_BY] = current.mark


def _current_pass() -> Pass | None:
    """The pass that is running. On a GPU its nodes run in threads of the engine's own."""
    running, thread = _running[::-1], threading.get_ident()
    own = next((each for owner, each in running if owner == thread), None)
    return own or (running[0][1] if running else None)


def unpack(save: Save) -> torch.Tensor:
    values = save.tensor if save.old_values is None else save.old_values
    if wanted := getattr(_rerun, "values", ""):
        return save.tensor if wanted == "new" else values
    if (unpacked := getattr(_rerun, "unpacked", None)) is not None:
        unpacked.append(save)
    is_loud = save.tensor._version != save.version
    if not is_loud and not SETTINGS["scratch"]:
        values = save.tensor  # torch would not stop here, so the user's own run trains as ever
    current = _current_pass()
    is_suspect = is_loud or save.writes or save.freed_by is not None
    if current is not None and is_suspect and (node := _current_node()) is not None:
        current.faults += _faults_of(current, node, save)
    if SETTINGS["is_live"] or refusals.is_released(save):
        refusals.check(current, save)
    if current is not None and not current.keeps_graph and save.freed_by is None:
        save.freed_by = current.mark
        if not SETTINGS["is_reference"]:
            save.retire()
        current.freed.append(save)
    return values


def _faults_of(current: Pass, node: Node, save: Save) -> list[Fault]:
    if save.freed_by is not None and save.freed_by is not current.mark:
        return [Fault(node, save, freed_by=save.freed_by)]
    if save.tensor._version != save.version:
        return [Fault(node, save, write) for write in save.loud_writes()] or [Fault(node, save)]
    if not cuda_graphs.is_capturing and save.has_new_values():
        return [Fault(node, save, each, is_silent=True) for each, _ in save.writes]
    return []


def hand_back_originals() -> None:
    """Under a hook, a custom Function would get new tensors, which lack their attributes."""
    context: Any = torch.autograd.function.BackwardCFunction
    unpack_all = context.saved_tensors.__get__

    def saved_tensors(ctx: Any) -> tuple[Any, ...]:
        outer, unpacked = getattr(_rerun, "unpacked", None), []  # type: ignore[var-annotated]
        _rerun.unpacked = unpacked
        try:
            tensors = unpack_all(ctx)
        finally:
            _rerun.unpacked = outer
        if len(unpacked) != sum(each is not None for each in tensors):
            return tuple(tensors)  # another hook has packed them
        saves = iter(unpacked)
        return tuple(each if each is None else _as_saved(next(saves), each) for each in tensors)

    patch(context, "saved_tensors", property(saved_tensors))


def _as_saved(save: Save, unpacked: torch.Tensor) -> torch.Tensor:
    original = save.original()
    is_intact = save.old_values is None and save.tensor._version == save.version
    if original is not None and is_intact and original.requires_grad == unpacked.requires_grad:
        return original
    vars(unpacked).update(save.attributes or {})
    return unpacked


def _keep_harmful(current: Pass) -> None:
    """A silent write counts only if it changes a gradient that something may use."""
    silent = [f for f in current.faults if f.is_silent and not faults.is_known(current, f)]
    harmless = {node for node in {f.node for f in silent} if not _is_spoilt(current, node)}
    current.faults = [f for f in current.faults if not (f.is_silent and f.node in harmless)]


def _is_spoilt(current: Pass, node: Node) -> bool:
    """Run the node alone, on the old values and on the new."""
    try:
        with torch.no_grad():
            generator = torch.Generator().manual_seed(0)
            seeds = [
                torch.rand(each.shape, generator=generator).to(each.device, each.dtype)
                for each in node._input_metadata
            ]
            right, wrong = _run_alone(node, seeds, "old"), _run_alone(node, seeds, "new")
            spoilt = [
                parent
                for (parent, _), old, new in zip(node.next_functions, right, wrong)
                if parent is not None and old is not None
                if not torch.equal(old.to_dense(), new.to_dense())
            ]
    except (AttributeError, RuntimeError, TypeError):
        # A custom Function cannot be called so, nor can any node of an older torch.
        spoilt = [node]
    return bool(spoilt) and (current.is_partial or steps.may_train(graphs.trained_through(spoilt)))


def _run_alone(node: Node, seeds: list[torch.Tensor], values: str) -> Any:
    _rerun.values = values
    try:
        result = node(*seeds)
    finally:
        _rerun.values = ""
    return result if isinstance(result, (list, tuple)) else [result]
