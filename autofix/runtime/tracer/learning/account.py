"""Sending what is known so far to autofix. A later account replaces an earlier one."""

from __future__ import annotations

from typing import Any

from .. import stacks
from ..channel import emit
from ..stacks import Stack
from . import overflows, roster, updates


def send(passes: int, *, is_final: bool) -> None:
    numbers: dict[Stack, int] = {}

    def at(stack: Stack) -> int:
        return numbers.setdefault(stack, len(numbers))

    weights = [_weight(each, at) for each in roster.weights]
    optimizers = [_optimizer(each, at) for each in updates.everyone]
    models = [{**each, "made": at(each["made"])} for each in roster.models]
    overflow = overflows.source and {**overflows.source, "streak": overflows.streak}
    if overflow:
        overflow.update(stack=at(overflow["stack"]), backward=at(overflow["backward"]))
    emit(
        "learning",
        passes=passes,
        is_final=is_final,
        is_sharded=roster.is_sharded,
        weights=weights,
        optimizers=optimizers,
        models=models,
        overflow=overflow,
        stacks=list(map(stacks.serialised, numbers)),
    )


def _weight(weight: roster.Weight, at: Any) -> dict[str, Any]:
    origin, seat = weight.origin, weight.seat
    source = origin.source and origin.source.weight
    losses = [] if weight.is_nonzero else weight.loss or []
    return {
        "model": seat.model,
        "path": seat.path or roster.own_name(origin.made),
        "rank": seat.rank,
        "shape": weight.shape,
        "holders": sorted(weight.holders),
        "passes": weight.passes,
        "order": weight.order,
        "follows_held": weight.follows_held,
        "follows_data": weight.follows_data,
        "missed_by": weight.missed_by,
        "precedes_held": weight.precedes_held,
        "gradient": weight.gradient,
        "has_moved": weight.has_moved,
        "is_trainable": weight.is_trainable,
        "is_frozen": weight.is_frozen,
        "is_given": weight.is_given,
        "is_nonzero": weight.is_nonzero,
        "is_spoilt": weight.is_spoilt,
        "is_training": weight.was_training or seat.model < 0,
        "is_bare": seat.is_bare,
        "is_shared": weight.is_shared,
        "is_loaded": origin.is_loaded,
        "is_replacement": origin.is_replacement,
        "is_copy": origin.source is not None,
        "copies_learner": bool(source and source.is_nonzero and source.has_moved),
        "is_listed": seat.listed is not None,
        "is_blank": bool(weight.mark) and not any(weight.mark or ()),
        "in_constructor": any(level[3].co_name == "__init__" for level in origin.made[:1]),
        "in_forward": any(level[3].co_name == "forward" for level in origin.made),
        "joined_era": seat.joined[1],
        "frozen_era": origin.frozen[1],
        "thawed_era": origin.thawed[1],
        "made": at(origin.made),
        "listed": at(seat.listed or ()),
        "joined": at(seat.joined[0]),
        "flagged": at(seat.flagged),
        "frozen": at(origin.frozen[0]),
        "thawed": at(origin.thawed[0]),
        "backward": at(weight.backward),
        "losses": [{**c._asdict(), "stack": at(c.stack), "back": at(c.back)} for c in losses],
    }


def _optimizer(state: updates.Updates, at: Any) -> dict[str, Any]:
    return {
        "kind": state.kind,
        "era": state.era,
        "steps": state.steps,
        "empty_steps": state.empty_steps,
        "wasted_steps": state.wasted_steps,
        "thinned_steps": state.thinned_steps,
        "summed_steps": state.summed_steps,
        "unread_drops": state.unread_drops,
        "has_empty_group": state.has_empty_group,
        "rated": sorted(state.rated),
        "made": at(state.made),
        "stepped": at(state.stepped),
        "backward": at(state.backward),
        "first_backward": at(state.first_backward),
        "zeroed": at(state.drop.zeroed if state.drop else ()),
    }
