"""Repairs that run a piece of the forward pass again, so that its graph is fresh."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.autograd.graph import Node
from autofix.analysis.hazards import Keeper
from autofix.analysis.lifetimes import Lifetime
from autofix.analysis.spots import levels
from autofix.repair.candidates import Candidate, Match, Scene, edits_of, quote
from autofix.repair.updates import Block, block_around, common_block, names
from autofix.rewrite import statements

_MOST_STATEMENTS = 10
_UNCHANGED = "The weights do not change in between, so neither do the values."


def _makers(block: Block, nodes: set[Node], end: int) -> list[int] | None:
    """The statements that built these nodes, if running them again gives their names new values."""
    positions = sorted(
        {n for node in nodes if (n := block.position_of(node.site)) is not None and n < end}
    )
    chosen = [block.statements[n] for n in positions]
    if not 0 < len(chosen) <= _MOST_STATEMENTS or any(block.actions[n] for n in positions):
        return None
    rebound = names(block.statements[positions[0] : end], ast.Store)
    bound: set[str] = set()
    for position, statement in zip(positions, chosen, strict=True):
        parts = [each for each in ast.walk(statement) if isinstance(each, ast.stmt)]
        if not all(
            isinstance(part, ast.Assign | ast.AugAssign | ast.If | ast.With) for part in parts
        ):
            return None
        for part in parts:
            if isinstance(part, ast.Assign | ast.AugAssign):
                stale = names(block.statements[position:end], ast.Store) & rebound
                if names([part], ast.Load) & (stale - bound):
                    return None
                bound |= names([part], ast.Store)
    return positions


def recompute_after_write(scene: Scene) -> Iterator[Candidate]:
    if scene.case is None or scene.replay is None:
        return
    incident = scene.case.incidents[0]
    cause = incident.freed_by.site if incident.freed_by else incident.site
    layout = incident.backward and common_block(scene.replay.machine, cause, incident.backward.site)
    if not layout or layout[1] > layout[2]:
        return
    block, write, backward = layout
    positions = _makers(block, scene.tainted, write)
    if positions is None:
        return
    chosen = [block.statements[n] for n in positions]
    others = [
        s
        for n, s in enumerate(block.statements[:backward])
        if n > positions[0] and n not in positions
    ]
    for end in dict.fromkeys(
        (min(block.ends_of_update(write)[0], backward - 1), _before(block, backward))
    ):
        between = [each for each in others if block.statements.index(each) <= end]
        is_shared = bool(names(chosen, ast.Store) & names(between, ast.Load))
        edits = statements.copy_to(
            block.source, chosen, block.statements[end], after=True, remove=not is_shared
        )
        result = " and ".join(f"`{name}`" for name in sorted(names(chosen[-1:], ast.Store)))
        summary = f"Compute {result} {'again ' * is_shared}after the update."
        change = "That loss then sees the updated weights, where it saw those from before the step."
        yield Candidate(edits_of(edits), summary, _UNCHANGED, Match.SAME_PARAMETERS, change)


def _before(block: Block, backward: int) -> int:
    return max(block.start_of_update(backward) - 1, 0)


def compute_where_used(scene: Scene, life: Lifetime, *, if_only_path: bool) -> Iterator[Candidate]:
    """Move a value that is computed once to where each update reads it."""
    if scene.replay is None or len(life.keepers) != 1 or life.kind is Keeper.STATE:
        return
    store = life.keepers[0]
    home, statement = store.site.frame.host, store.site.frame.source.statement(store.site.node)
    reads = [
        r for r in scene.trace.reads if r.node in life.crossing and r.site.time > life.boundary.time
    ]
    if not reads or not isinstance(statement, ast.Assign) or not _is_learnt(scene, if_only_path):
        return
    block = block_around(scene.replay.machine, home, statement)
    end = block.statements.index(statement) + 1
    positions = _makers(block, scene.tainted, end) or []
    chosen = [block.statements[n] for n in positions]
    for frame, node in reversed(levels(reads[0].site)):
        if not chosen or frame.source is not home.source:
            continue
        needed = {
            name
            for name in names(chosen, ast.Load) - names(chosen, ast.Store)
            if name.isidentifier()
        }
        is_visible = all(
            frame.variables.get(name) is home.variables.get(name)
            for name in needed
            if name in home.variables
        )
        if frame is home or is_visible:
            rest = block.statements[end:] if frame is not home else []
            is_read = bool(names(chosen, ast.Store) & names(rest, ast.Load))
            anchor = frame.source.statement(node)
            edits = statements.copy_to(home.source, chosen, anchor, after=False, remove=not is_read)
            summary = f"Compute {quote(home.source, store.site.node)} where it is used."
            change = (
                "The value then follows the weights as they learn, where it was fixed at the start."
            )
            yield Candidate(
                edits_of(edits),
                summary,
                _UNCHANGED,
                Match.SAME_LOSSES,
                change,
                is_all_or_nothing=True,
            )


def _is_learnt(scene: Scene, if_only_path: bool) -> bool:
    """Parameters used straight, with no batch behind them, are there to be learnt."""
    store = scene.case.lifetime.keepers[0] if scene.case and scene.case.lifetime else None
    function = store and store.site.frame.function
    return not if_only_path or getattr(function and function.node, "name", "") == "__init__"
