"""What the tracer sent back from one run of a command."""

from __future__ import annotations

import json
from array import array
from base64 import b64decode
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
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
"""Outermost first."""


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


@dataclass(frozen=True)
class Crash:
    kind: str
    message: str
    stack: RecordedStack

    def __str__(self) -> str:
        where = f" at {self.stack[-1]}" if self.stack else ""
        first_line = self.message.strip().partition("\n")[0]
        return f"{self.kind}{where}: {first_line[:160]}"


@dataclass(frozen=True)
class Gradient:
    name: str
    digest: str
    """Empty when the parameter has no gradient."""
    sketch: tuple[float, ...]
    """The values or, for a large tensor, a projection that keeps distances."""


@dataclass(frozen=True)
class RecordedStep:
    worker: str
    optimizer: int
    number: int
    kind: str
    stack: RecordedStack
    gradients: tuple[Gradient, ...]

    @property
    def key(self) -> tuple[str, int, int]:
        """Each optimizer has a count of its own, since a fix may change their order."""
        return self.worker, self.optimizer, self.number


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
    """Standard output, if it was captured."""
    errors: str = ""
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
    paths: dict[str, set[str]] = field(default_factory=dict)
    """The files that were "spared", and the changed ones "loaded", "exercised" or "stray"."""

    @property
    def has_failed(self) -> bool:
        return self.ending is Ending.EXITED and (self.status != 0 or bool(self.crashes))

    @property
    def failure(self) -> str:
        if self.crashes:
            return str(self.crashes[0])
        last_line = self.errors.strip().rpartition("\n")[2][:200]
        return f"exit status {self.status}" + (f" ({last_line})" if last_line else "")


def read_events(folder: Path, recording: Recording, name_of: Callable[[str], str]) -> None:
    """Fill the recording from the tracer's files. `name_of` names a path for the project."""

    def levels(raw: list[Any]) -> RecordedStack:
        return tuple(
            RecordedFrame(name_of(path), line or 1, at and tuple(at)) for path, line, at in raw
        )

    with suppress(FileNotFoundError):
        recording.too_old = f"Python {(folder / 'old-python').read_text()}"
    processes = [events for path in folder.glob("*.events") if (events := list(_events(path)))]
    namesakes: Counter[str] = Counter()
    for events in sorted(processes, key=lambda events: events[0]["time"]):
        namesakes.update({event["worker"] for event in events if event["event"] == "gradients"})
        for position, event in enumerate(events):
            kind = event["event"]
            recording.counts[kind] += 1
            if kind == "faults":
                recording.faults += _faults(event, events[position:], levels)
                recording.progress = max(recording.progress, event["progress"])
            elif kind == "gradients":
                recording.steps.append(_step(event, namesakes[event["worker"]], levels))
            elif kind == "crash":
                crash = Crash(event["kind"], event["message"], levels(event["stack"]))
                recording.crashes.append(crash)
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
        )


def _step(event: Event, namesake: int, levels: Callable[[Any], RecordedStack]) -> RecordedStep:
    worker = ", ".join(filter(None, (event["worker"], f"process {namesake}" * (namesake > 1))))
    gradients = tuple(
        Gradient(each["name"], each["digest"], tuple(array("d", b64decode(each["sketch"]))))
        for each in event["parameters"]
    )
    stack = levels(event["stack"])
    return RecordedStep(worker, event["optimizer"], event["step"], event["kind"], stack, gradients)
