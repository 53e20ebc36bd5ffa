"""A program being written: its statements, the conditions around them, and its final text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from random import Random
from textwrap import indent

from ..generator import Program, joined
from . import definitions
from . import vocabulary as words

LONG_RUN = 10
"""Rounds enough for every late condition to change."""


@dataclass(frozen=True)
class WideProgram(Program):
    hides_faults: bool = False
    """Whether it can go wrong with no error, so that a right fix may leave it wrong."""


class Script:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.numbers = count(1)
        self.in_main = self.chance(0.4)
        self.is_long = self.hides_faults = False
        self.networks = {"a": self.choose(words.NETWORKS)}
        self.preparations: list[str] = []
        """Hooks, and the layers that carry them."""
        self.lines: list[tuple[str, str]] = []
        """One round, as the text and as its twin."""
        self.after_backward: list[str] = []
        self.after_training: list[str] = []

    def chance(self, odds: float) -> bool:
        return self.random.random() < odds

    def choose(self, among: Sequence[str]) -> str:
        return self.random.choice(among)

    def name(self, stem: str) -> str:
        return f"{stem}{next(self.numbers)}"

    def fill(self, among: Sequence[str], a: str = "", **names: str) -> str:
        scope = "nonlocal" if self.in_main else "global"
        return self.choose(among).format(a=a, scope=scope, **names)

    def emit(self, text: str, twin: str | None = None) -> None:
        self.lines.append((text, twin or text))

    def bind(self, source: str, stem: str = "h") -> str:
        name = self.name(stem)
        self.emit(f"{name} = {source}")
        return name

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        outer, self.lines = self.lines, []
        yield
        text, twin = (f"{header}\n{indent(body, '    ')}" for body in joined(self.lines))
        self.lines = [*outer, (text, twin)]

    def condition(self) -> str:
        if self.chance(0.5):
            return self.choose(words.OPTIONS)
        self.is_long = True
        return self.choose(words.LATE)

    @contextmanager
    def guard(self, odds: float) -> Iterator[None]:
        """With these odds, put the statements where an analyser may take them not to run."""
        if not self.chance(odds):
            yield
            return
        if self.chance(0.25):
            statement, error = self.random.choice(words.FAILURES)
            header = f"try:\n    {statement}\nexcept {error}:"
        elif self.chance(0.2):
            self.is_long = True
            header = self.choose(words.LATE_LOOPS)
        else:
            header = f"if {self.condition()}:"
        with self.block(header):
            yield

    @contextmanager
    def callback(self, odds: float) -> Iterator[None]:
        """With these odds, put the statements in a closure that something else calls."""
        if not self.chance(odds):
            yield
            return
        name = self.name("task")
        with self.block(f"def {name}():"):
            yield
        self.emit(self.fill(words.CALLS, k=name))

    def loop(self, body: str) -> str:
        used = names_in(body)
        ends = [line for name, line in definitions.COUNTERS.items() if name in used]
        rounds = LONG_RUN if self.is_long else self.random.randint(2, 3)
        body = "\n".join([body, *ends])
        if "epoch" in used:
            inner = indent(f"step = 2 * epoch + turn\n{body}", " " * 8)
            return f"for epoch in range({rounds // 2}):\n    for turn in range(2):\n{inner}"
        if self.chance(0.15):
            return f"step = 0\nwhile step < {rounds}:\n{indent(body, '    ')}\n    step += 1"
        return f"for step in range({rounds}):\n{indent(body, '    ')}"

    def setup(self, used: set[str]) -> list[str]:
        lines = [f"net_{side} = {network}" for side, network in self.networks.items()]
        objects = {name: f"{name} = {source}" for name, source in definitions.OBJECTS.items()}
        lines += needed(objects, used)
        for side in self.networks:
            parameters = f"net_{side}.parameters()"
            if side == "a" and "weight" in used:
                parameters = f"[*{parameters}, weight]"
            optimizer = self.choose(words.OPTIMIZERS).format(parameters)
            lines.append(f"opt_{side} = {optimizer}")
        return lines + self.preparations

    def render(self, body: str) -> str:
        used = names_in("\n".join([body, *self.preparations, *self.after_training]))
        report = ["print(*log)"] if "log" in used else []
        loop = self.loop(body)
        script = "\n".join([*self.setup(used), loop, *self.after_training, *report])
        if self.in_main:
            script = f"def main():\n{indent(script, '    ')}\n\nmain()"
        return completed(script)

    def program(self) -> WideProgram:
        text, twin = joined(self.lines)
        # The twin must get the same loop and optimizers.
        state = self.random.getstate()
        text = self.render(text)
        self.random.setstate(state)
        return WideProgram(text, self.render(twin), self.hides_faults)


def completed(script: str) -> str:
    """The script, below the imports and helpers that it uses."""
    script = "\n\n".join([*needed(definitions.HELPERS, names_in(script)), script])
    return "\n".join(needed(definitions.IMPORTS, names_in(script))) + f"\n\n{script}\n"


def names_in(text: str) -> set[str]:
    return set(re.findall(r"(?<![.\w])[A-Za-z_]\w*", text))


def needed(table: dict[str, str], used: set[str]) -> list[str]:
    """The entries that are used, and the earlier entries that those use."""
    found: list[str] = []
    for name, text in reversed(table.items()):
        if name in used:
            found.insert(0, text)
            used = used | names_in(text)
    return found
