"""What the tracer sent back from one run of a command."""

from __future__ import annotations

import json
from array import array
from base64 import b64decode
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from autofix.model.locations import Span

Event = dict[str, Any]


@dataclass(frozen=True)
class RecordedFrame:
    path: str
    """The project's name for the file, or its absolute path if it lies outside."""
    line: int
    span: Span | None = None
    """Known from Python 3.11 on."""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


RecordedStack = tuple[RecordedFrame, ...]
"""The frames of a recorded call stack, outermost first."""


@dataclass(frozen=True)
class CarriedName:
    """What a function around a backward pass calls a value that carries an old graph."""

    level: int
    """How many calls that function lies above the pass."""
    path: str
    """The holder's name: `agent.state` or, for a list's members, `cache.layers[*].keys`."""
    form: tuple[str, ...]
    """The names of the members of a `Form`."""
    is_old: bool
    """Whether the name still holds an earlier update's value, as a growing list does."""


@dataclass(frozen=True)
class Fault:
    """A saved tensor that a backward pass found freed or written."""

    backward: RecordedStack
    saved: RecordedStack
    written: RecordedStack
    freed: RecordedStack | None
    flagged: RecordedStack
    """Where the layer that wrote was made in-place."""
    kept: tuple[RecordedStack, ...]
    """Where the values were computed through which an old graph enters the new one."""
    saver: str
    writer: str
    through: str
    """What did the writing: "step", "load", "layer", or nothing for the user's own code."""
    is_result: bool
    is_weight: bool
    is_silent: bool
    is_old: bool
    reused: tuple[RecordedStack, ...] = ()
    """Where the new graph first uses those values."""
    built: tuple[RecordedStack, ...] = ()
    """Where the graph between the fault and the backward pass was built."""
    is_stepped: bool = False
    """Whether an optimizer holds the tensor."""
    layer: str = ""
    """The layer that wrote and its file, if it belongs to an installed package."""
    holders: tuple[CarriedName, ...] = ()
    is_lost: bool = False
    """Whether the saved values were gone, so that the pass has computed with the new ones."""


@dataclass(frozen=True)
class CrashCause:
    """What the tracer found behind an error: a layer, an input or a function, and its fate."""

    reason: str
    subject: str
    stack: RecordedStack
    built: RecordedStack
    detail: str


@dataclass(frozen=True)
class Crash:
    kind: str
    message: str
    stack: RecordedStack
    causes: tuple[CrashCause, ...] = ()

    def __str__(self) -> str:
        where = f" at {self.stack[-1]}" if self.stack else ""
        first_line = self.message.strip().partition("\n")[0]
        return f"{self.kind}{where}: {first_line[:160]}{'...' * (len(first_line) > 160)}"


@dataclass(frozen=True)
class Gradient:
    name: str
    digest: str
    """A hash of the gradient's values. It is empty when the parameter has no gradient."""
    sketch: tuple[float, ...]
    """The values or, for a large tensor, a projection that keeps distances."""
    identity: str = ""
    """A key that is the same for the same parameter in another run."""
    is_replicated: bool = False
    """Whether every rank must have the same."""
    weights: str = ""
    """A digest of the parameter after the step."""


@dataclass(frozen=True)
class RecordedStep:
    worker: str
    optimizer: int
    number: int
    kind: str
    """The optimizer's class. Empty for a backward pass whose leaves belong to none."""
    stack: RecordedStack
    gradients: tuple[Gradient, ...]
    time: float = 0
    loss: str = ""
    """For a backward pass, the variable that it was called on."""

    def __str__(self) -> str:
        where = ", ".join(filter(None, (str(self.stack[-1]) if self.stack else "", self.worker)))
        subject = (
            f"step {self.number} of {self.kind}" if self.kind else f"backward pass {self.number}"
        )
        return subject + (f" ({where})" if where else "")


class Ending(Enum):
    EXITED = auto()
    STEP_LIMIT = auto()
    TIMEOUT = auto()
    INTERRUPTED = auto()


@dataclass
class Recording:
    ending: Ending
    status: int
    seconds: float
    output: str = ""
    """Standard output. Of the user's own run, what was printed while gradients were recorded."""
    errors: str = ""
    ended: float = float("inf")
    """When the program ended or was first stopped. A later crash is an effect of the stop."""
    typed: list[str] = field(default_factory=list)
    """The answers that the user gave to `input()` on a terminal."""
    too_old: str = ""
    """The Python or torch that the tracer cannot run in."""
    counts: Counter[str] = field(default_factory=Counter)
    """How often each kind of event came."""
    faults: list[Fault] = field(default_factory=list)
    progress: int = 0
    """The number of steps after which the last new fault showed."""
    crashes: list[Crash] = field(default_factory=list)
    steps: list[RecordedStep] = field(default_factory=list)
    blind_spots: list[tuple[str, RecordedStack]] = field(default_factory=list)
    signs: dict[str, list[RecordedStack]] = field(default_factory=dict)
    """Where gradients were seen to be lost or misused, by the kind of sign."""
    paths: dict[str, set[str]] = field(default_factory=dict)
    """The files that the run opened, by their kind.

    Changed files are "loaded", or "stray" if they came from the user's tree. The rest are
    "settings".
    """
    exercised: dict[tuple[str, int], float] = field(default_factory=dict)
    """When each changed statement first ran. Of a kernel's cells, every line that ran is listed."""
    idle: list[str] = field(default_factory=list)
    """The optimizers that had taken no step when the run was stopped."""
    precisions: set[str] = field(default_factory=set)
    """The dtypes below float64 that saved tensors had."""
    learning: list[Event] = field(default_factory=list)
    """Each process's last account of its weights, which `learning/facts.py` reads."""

    @property
    def has_failed(self) -> bool:
        return bool(self.crashes) or (self.ending is Ending.EXITED and self.status != 0)

    def files(self) -> set[str]:
        """The files in which something was seen. The analysis of a run needs no others."""
        stacks = [crash.stack for crash in self.crashes]
        stacks += [stack for group in self.signs.values() for stack in group]
        for fault in self.faults:
            stacks += [fault.backward, fault.saved, fault.written, fault.flagged, fault.freed or ()]
            stacks += [*fault.kept, *fault.built]
        return {frame.path for stack in stacks for frame in stack}

    def replace_text(self, old: str, new: str) -> None:
        """Replaces a text in all that the program has printed or raised."""
        self.output, self.errors = self.output.replace(old, new), self.errors.replace(old, new)
        self.crashes = [replace(c, message=c.message.replace(old, new)) for c in self.crashes]

    @property
    def failure(self) -> str:
        if self.crashes:
            return str(self.crashes[0])
        last_line = self.errors.strip().rpartition("\n")[2][:200]
        return f"exit status {self.status}" + (f" ({last_line})" if last_line else "")


def read_events(
    folder: Path,
    recording: Recording,
    name_of: Callable[[str], str],
    place_of: Callable[[str], tuple[str, int] | None],
) -> None:
    """Fill the recording from the tracer's files."""
    with suppress(FileNotFoundError):
        recording.too_old = f"Python {(folder / 'old-python').read_text()}"
    processes = [events for path in folder.glob("*.events") if (events := list(_events(path)))]
    for path in folder.glob("*.count"):
        recording.counts[path.name.split(".")[1]] += int(path.read_bytes() or 0)
    add_events(processes, recording, name_of, place_of)


def add_events(
    processes: list[list[Event]],
    recording: Recording,
    name_of: Callable[[str], str],
    place_of: Callable[[str], tuple[str, int] | None],
) -> None:
    """Fill the recording from the events of each process.

    `name_of` names a path for the project, and `place_of` finds a kernel's code in a notebook.
    """
    cells: dict[str, tuple[str, int] | None] = {}

    def level(path: str, line: int | None, at: Span | None) -> RecordedFrame:
        name, offset = cells.get(path) or (name_of(path), 0)
        span = at and (at[0] + offset, at[1], at[2] + offset, at[3])
        return RecordedFrame(name, (line or 1) + offset, span)

    def levels(raw: list[Any]) -> RecordedStack:
        return tuple(level(*each) for each in raw)

    stops = [e["time"] for events in processes for e in events if e["event"] == "stopped"]
    recording.ended = min([recording.ended, *stops])
    namesakes: Counter[str] = Counter()
    for events in sorted(processes, key=lambda events: events[0]["time"]):
        namesakes.update({event["worker"] for event in events if event["event"] == "gradients"})
        weights = {_step_key(e): e["digests"] for e in events if e["event"] == "weights"}
        account = next((e for e in reversed(events) if e["event"].startswith("learning")), None)
        for position, event in enumerate(events):
            kind = event["event"]
            recording.counts[kind] += 1
            if kind == "faults":
                recording.faults += _faults(event, events[position:], levels)
                recording.progress = max(recording.progress, event["progress"])
            elif event is account:
                stacks = list(map(levels, event.get("stacks", ())))
                recording.learning.append(event | {"stacks": stacks})
            elif kind == "cell":
                cells[event["name"]] = place_of(event["code"])
            elif kind == "gradients":
                after = weights.get(_step_key(event), [])
                recording.steps.append(_step(event, namesakes[event["worker"]], after, levels))
            elif kind == "exercised":
                name, offset = cells.get(event["file"]) or (event["file"], 0)
                recording.exercised.setdefault((name, event["line"] + offset), event["time"])
            elif kind == "idle":
                built = "".join(f" that is built at {each}" for each in levels(event["stack"]))
                recording.idle.append(f"the {event['kind']}{built}")
            elif kind == "precision":
                recording.precisions.add(event["dtype"])
            elif kind == "printed":
                recording.output += event["text"]
            elif kind == "typed":
                recording.typed.append(event["line"])
            elif kind == "crash" and event["time"] <= recording.ended:
                causes = tuple(
                    CrashCause(reason, subject, levels(stack), levels(built), detail)
                    for reason, subject, stack, built, detail in event["causes"]
                )
                crash = Crash(event["kind"], event["message"], levels(event["stack"]), causes)
                recording.crashes.append(crash)
            elif kind == "sign":
                recording.signs.setdefault(event["kind"], []).append(levels(event["stack"]))
            elif kind == "blind":
                recording.blind_spots.append((event["cause"], levels(event["stack"])))
            elif kind == "old-torch":
                recording.too_old = f"torch {event['version']}"
            elif "path" in event:
                recording.paths.setdefault(kind, set()).add(name_of(event["path"]))


def _events(path: Path) -> Iterator[Event]:
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):  # A process that is killed may leave half a line.
            yield json.loads(line)


def _faults(
    event: Event, later: list[Event], levels: Callable[[Any], RecordedStack]
) -> Iterator[Fault]:
    stepped = next((each["optimizer"] for each in later if each["event"] == "next-step"), None)
    # One loop over several optimizers is a single update, whose graph is not old.
    is_next_update = None in (stepped, event["last_stepped"]) or stepped == event["last_stepped"]
    reused, built = (tuple(map(levels, event[key])) for key in ("reused", "built"))
    for fault in event["faults"]:
        yield Fault(
            levels(event["backward"]),
            levels(fault["saved"]),
            levels(fault["written"]),
            None if fault["freed"] is None else levels(fault["freed"]),
            levels(fault["flagged"]),
            tuple(map(levels, event["kept"])),
            fault["saver"],
            fault["writer"],
            fault["through"],
            fault["is_result"],
            fault["is_weight"],
            fault["is_silent"],
            fault["is_old"] and is_next_update,
            reused,
            built,
            fault["is_stepped"],
            fault["layer"],
            tuple(
                CarriedName(e["level"], e["path"], tuple(e["form"]), e["is_old"])
                for e in event["holders"]
            ),
            fault["is_lost"],
        )


def _step_key(event: Event) -> tuple[object, ...]:
    return event["worker"], event["optimizer"], event["step"]


def _step(
    event: Event, namesake: int, weights: list[str], levels: Callable[[Any], RecordedStack]
) -> RecordedStep:
    worker = ", ".join(filter(None, (event["worker"], f"process {namesake}" * (namesake > 1))))
    gradients = tuple(
        Gradient(
            each["name"],
            each["digest"],
            tuple(array("d", b64decode(each["sketch"]))),
            each["identity"],
            each["is_replicated"],
            after,
        )
        for each, after in zip(event["parameters"], chain(weights, repeat("")), strict=False)
    )
    stack, number = levels(event["stack"]), event["step"]
    return RecordedStep(
        worker,
        event["optimizer"],
        number,
        event["kind"],
        stack,
        gradients,
        event["time"],
        event["loss"],
    )
