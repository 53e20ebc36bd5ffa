"""The account of a traced program's crash, where no finding explains it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from autofix import limits
from autofix.model.findings import Finding
from autofix.runtime import bounds
from autofix.runtime.crashlog.clues import CrashScene
from autofix.runtime.crashlog.explain import advice_on, facts_of, some_of
from autofix.runtime.crashlog.parser import CrashLog, LogFrame, is_about_autograd
from autofix.runtime.crashlog.recomputation import effects_in
from autofix.runtime.crashlog.relatives import account_of, likely_causes
from autofix.runtime.locator import Locator
from autofix.runtime.messages import Message, Relative, errors_in, operation_of
from autofix.runtime.recording import Crash, CrashCause, RecordedStack, Recording
from autofix.syntax.source import FunctionNode

_PARAMETERS = {
    "idle": (
        "no forward pass has used {it}",
        "Delete what is never used, or freeze it with `requires_grad_(False)` before the model is "
        "wrapped. If it should learn, call it in `forward`.",
    ),
    "skipped": (
        "earlier forward passes used {it}, and the last one did not",
        "If a layer is meant to sit out some steps, `find_unused_parameters=True` is right. "
        "Otherwise let every step, on every rank, take the branch that uses it.",
    ),
    "dropped": (
        "the forward pass used {it}{at}, but the result did not reach the loss",
        "Add the unused result to the loss. If it is not meant to be trained, freeze its layer "
        "before the model is wrapped.",
    ),
    "cut": (
        "the forward pass used {it}, but the graph is cut{at}, and reaches the loss no other way",
        "Give the loss that result with its graph. If the cut is meant, freeze the layer before "
        "the model is wrapped.",
    ),
    "no-grad": (
        "the forward pass used {it} only with gradients off{at}",
        "Take the call out of `torch.no_grad()`. If it belongs there, freeze the layer before the "
        "model is wrapped.",
    ),
    "frozen": (
        "the program froze {it} after the model was wrapped",
        "Freeze before the model is wrapped, or wrap it again afterwards.",
    ),
    "checkpoint": (
        "the forward pass used {it}{at}, in a reentrant checkpoint none of whose inputs needs a "
        "gradient",
        "Pass `use_reentrant=False` to the checkpoint.",
    ),
}
"""For each reason, the words for why parameters got no gradient, and for the cure."""
_INPUTS = {
    "derived": "is a new tensor that `{operation}` makes{at}. The output depends on the tensor "
    "that it was made from, so pass that one. For a part of it, slice the gradient.",
    "twin": "shares its memory with a tensor that the output does depend on, but one of the two "
    "is a detached copy of the other. Pass the one that went into the forward pass.",
    "parameter": "is the `{detail}`{built}, and the output does not depend on it.",
    "unrelated": "has no path to the output{made}.",
}


class CrashAccount(NamedTuple):
    facts: list[str]
    causes: list[str]
    advice: list[str]

    def sections(self) -> Iterator[tuple[str, list[str]]]:
        return zip(("Why the program died", "In the code", "What to try"), self, strict=True)


def accounts_of(
    locator: Locator, recording: Recording, findings: Sequence[Finding]
) -> Iterator[CrashAccount]:
    """The ranks that die of one error at one place share an account."""
    alike: dict[object, list[tuple[Crash, Message]]] = {}
    for crash in recording.crashes:
        for message in errors_in(crash.message)[:1]:
            if account_of(message) and not any(message.matches(each.error) for each in findings):
                alike.setdefault((message.kind, crash.stack), []).append((crash, message))
    for group in alike.values():
        crash, message = group[0]
        causes = [cause for each, _ in group for cause in each.causes]
        # The run's own names say more than the numbers in the message.
        is_named = bool(causes) and message.kind is not Relative.RECOMPUTED_OTHERWISE
        log = _as_log(locator, crash, replace(message, items=()) if is_named else message)
        if is_about_autograd(message, log.raised):
            yield _account(locator, crash, log, list(dict.fromkeys(causes)))


def _as_log(locator: Locator, crash: Crash, message: Message) -> CrashLog:
    frames = (LogFrame(e.path, e.line, code=_code(locator, (e,))) for e in crash.stack)
    return CrashLog(message, tuple(frames), (), "")


def _account(
    locator: Locator, crash: Crash, log: CrashLog, causes: Sequence[CrashCause]
) -> CrashAccount:
    advice, seen = list(advice_on(log)), list[str]()
    if log.message.kind is Relative.UNUSED_PARAMETERS and causes:
        seen = list(_unused_parameters(locator, causes))
        advice[:1] = dict.fromkeys(_PARAMETERS[each.reason][1] for each in causes)
    elif log.message.kind is Relative.UNUSED_INPUT:
        seen = [_unused_input(locator, each) for each in causes]
    elif log.message.kind is Relative.RECOMPUTED_OTHERWISE:
        seen = [line for each in causes for line in _checkpointed(locator, each)]
    if len(seen) > bounds.LISTED_NAMES * 2:
        seen[bounds.LISTED_NAMES * 2 :] = [f"There are {len(seen) - bounds.LISTED_NAMES * 2} more."]
    scene = CrashScene(locator, log.message, locator.stack(crash.stack))
    is_told = any(each.reason != "unrelated" for each in causes)
    return CrashAccount(facts_of(log), seen if is_told else seen + likely_causes(scene), advice)


def _code(locator: Locator, stack: RecordedStack) -> str:
    source = locator.source(stack[-1].path)
    lines = source.lines[stack[-1].line - 1 :] if source else []
    return lines[0].strip() if lines else ""


def _at(locator: Locator, stack: RecordedStack, lead: str = " at") -> str:
    if not stack:
        return ""
    code = _code(locator, stack)
    return f"{lead} {stack[-1]}" + f" (`{code}`)" * (0 < len(code) <= limits.QUOTED_IN_A_DOUBT)


def _unused_parameters(locator: Locator, causes: Sequence[CrashCause]) -> Iterator[str]:
    """Layers that one line builds and that share their fate are told together, for all ranks."""
    groups: dict[tuple[str, str, str], list[CrashCause]] = {}
    for each in causes:
        key = each.reason, _at(locator, each.stack), _at(locator, each.built, ", built at")
        groups.setdefault(key, []).append(each)
    for (reason, at, built), group in groups.items():
        names = list(dict.fromkeys(f"`{each.subject}`" for each in group))
        ranks = some_of(sorted({each.detail for each in group}))
        why = _PARAMETERS[reason][0].format(it="them" if names[1:] else "it", at=at)
        yield f"{some_of(names)}{built}{',' * bool(built)} got no gradient on {ranks}: {why}."


def _unused_input(locator: Locator, cause: CrashCause) -> str:
    text = _INPUTS[cause.reason].format(
        operation=operation_of(cause.detail),
        detail=cause.detail,
        at=_at(locator, cause.stack),
        made=_at(locator, cause.stack, ". It is computed at"),
        built=_at(locator, cause.built, " that is built at"),
    )
    return f"Input {cause.subject}, counting from 0, {text}"


def _checkpointed(locator: Locator, cause: CrashCause) -> Iterator[str]:
    where = "".join(f", at {each}" for each in cause.stack)
    yield f"The function that computed otherwise is `{cause.subject}`{where}."
    for place in cause.stack:
        if source := locator.source(place.path):
            functions = (each for each in ast.walk(source.tree) if isinstance(each, FunctionNode))
            for function in functions:
                if place.line in (each.lineno for each in (function, *function.decorator_list)):
                    yield from map(str, effects_in(source, function))
