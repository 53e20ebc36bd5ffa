"""A Hypothesis strategy for small training programs that are valid apart from autograd errors."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from random import Random
from textwrap import indent

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from . import vocabulary as words
from .vocabulary import FULL, HALF, ROW

IMPORTS = "import torch\nimport torch.nn as nn\nimport torch.nn.functional as F"

# A program gets a few of these. With all at once, every program would raise at the first.
FEATURES = (
    *["writes"] * 4,
    *["views", "pair"] * 2,
    *["pieces", "parameters", "overwrite", "carry", "store", "function", "leaf", "numpy"],
)

Action = Callable[[], None]


@dataclass(frozen=True)
class Program:
    text: str
    twin: str
    """What the text plainly means, without the statements that torch refuses on the spot."""


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    storage: str
    needs_grad: bool
    """True only when certain: a loss needs one such term."""


class Writer:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.features = set(random.sample(FEATURES, random.randint(1, 4)))
        if "pieces" in self.features:
            self.features |= {"views", "writes"}
        self.numbers = count(1)
        self.lines: list[tuple[str, str]] = []
        self.pool: list[Tensor] = []
        self.functions: list[tuple[str, str]] = []
        self.networks = {name: random.choice(words.NETWORKS) for name in ("net_a", "net_b")}

    def chance(self, odds: float) -> bool:
        return self.random.random() < odds

    def emit(self, text: str, twin: str | None = None) -> None:
        self.lines.append((text, twin or text))

    def pick(self, among: Sequence[Tensor]) -> Tensor:
        """Favour the newest, so that chains form and most values reach a loss."""
        return among[-1] if self.chance(0.6) else self.random.choice(among)

    def bind(self, source: str, like: Tensor, twin: str | None = None, *, view: bool) -> None:
        name = f"h{next(self.numbers)}"
        storage = like.storage if view else name
        if not view and like.name.startswith("h") and self.chance(0.25):
            name = like.name
        self.emit(f"{name} = {source}", f"{name} = {twin or source}")
        self.pool = [each for each in self.pool if each.name != name]
        self.pool.append(replace(like, name=name, storage=storage))

    def fill(self, template: str, tensor: Tensor) -> str:
        # Torch rejects a write whose operand overlaps its target, and that is no autograd error.
        others = [
            each.name
            for each in self.pool
            if each.shape in (tensor.shape, ROW) and each.storage != tensor.storage
        ]
        return template.format(a=tensor.name, b=self.random.choice(others or ["torch.randn(4)"]))

    def compute(self) -> None:
        tensor = self.pick(self.pool)
        self.bind(self.fill(self.random.choice(words.OPS), tensor), tensor, view=False)

    def view(self) -> None:
        tensor = self.pick(self.pool)
        name = tensor.name
        if tensor.shape != FULL or self.chance(0.3):
            source = self.random.choice(words.ALIASES).format(a=name)
            needs_grad = tensor.needs_grad and "detach" not in source
            self.bind(source, replace(tensor, needs_grad=needs_grad), view=True)
        elif "pieces" not in self.features:
            source, shape = self.random.choice(words.VIEWS)
            self.bind(source.format(a=name), replace(tensor, shape=shape), view=True)
        elif self.chance(0.5):
            source, twin, shape = self.random.choice(words.PIECES)
            piece = replace(tensor, shape=shape)
            self.bind(source.format(a=name), piece, twin.format(a=name), view=True)
        else:
            halves = [f"h{next(self.numbers)}" for _ in range(2)]
            target = ", ".join(halves)
            self.emit(f"{target} = {name}.chunk(2)", f"{target} = {name}[:2], {name}[2:]")
            self.pool += [replace(tensor, name=each, shape=HALF) for each in halves]

    def write(self) -> None:
        template = self.random.choice(self.random.choice(words.WRITES))
        self.emit(self.fill(template, self.pick(self.pool)))

    def write_leaf(self) -> None:
        """The result feeds the loss, so the author means a new tensor and not an update."""
        name = f"h{next(self.numbers)}"
        tensor = Tensor(name, FULL, name, True)
        leaf = self.random.choice(["offset", "offset.t()", "torch.randn(4, 4, requires_grad=True)"])
        self.emit(f"{name} = {leaf}", f"{name} = {leaf}.clone()")
        self.emit(self.fill(self.random.choice([*words.AUGMENTED, "{a}.add_({b})"]), tensor))
        self.pool.append(tensor)

    def call(self) -> None:
        """Write a function of one tensor, and call it."""
        argument, name = self.pick(self.pool), f"block{next(self.numbers)}"
        outer = self.lines, self.pool
        self.lines, self.pool = [], [replace(argument, name="t")]
        self.statements(self.random.randint(1, 3), nested=True)
        result = self.pool[-1]
        self.emit(f"return {result.name}")
        text, twin = (f"def {name}(t):\n{indent(body, '    ')}" for body in joined(self.lines))
        self.functions.append((text, twin))
        self.lines, self.pool = outer
        source = f"{name}({argument.name})"
        self.bind(source, replace(result, name=""), view=result.storage == argument.storage)

    def statements(self, number: int, *, nested: bool = False) -> None:
        optional = {"writes": self.write, "views": self.view}
        if not nested:
            optional |= {"function": self.call, "leaf": self.write_leaf}
        actions = [self.compute, *(act for key, act in optional.items() if key in self.features)]
        for _ in range(number):
            self.random.choice(actions)()

    def forward(self, side: str) -> None:
        tensor = self.pick(self.pool)
        source = tensor.name + (".detach()" if tensor.needs_grad and self.chance(0.3) else "")
        self.bind(f"net_{side}({source})", replace(tensor, needs_grad=True), view=False)
        self.statements(self.random.randint(0, 2 if "pair" in self.features else 5))
        terms = [[each for each in self.pool if each.needs_grad][-1]]
        if self.chance(0.5):
            terms.append(self.random.choice(self.pool))
        loss = " + ".join(self.random.choice(words.LOSSES).format(a=each.name) for each in terms)
        self.emit(f"loss_{side} = {loss}")

    def update(self, side: str) -> list[Action]:
        """One optimizer's forward, backward, step and zero_grad, in an order that people use."""
        forward = partial(self.forward, side)
        retain = "retain_graph=True" if self.chance(0.5 if "pair" in self.features else 0.2) else ""
        zero = partial(self.emit, f"opt_{side}.zero_grad()")
        backward = partial(self.emit, f"loss_{side}.backward({retain})")
        step = partial(self.emit, f"opt_{side}.step()")
        orders: list[list[Action]] = [
            [forward, zero, backward, step],
            [zero, forward, backward, step],
            [forward, backward, step, zero],
        ]
        if self.chance(0.1):
            return [forward, partial(self.emit, f"update(opt_{side}, loss_{side})")]
        return self.random.choice(orders)

    def write_parameter(self) -> None:
        target = self.random.choice(["weight", "p"])
        header = f"for p in {self.random.choice(list(self.networks))}.parameters():\n"
        style = self.random.choice(["bare", "guarded", "data"])
        templates = words.DATA_WRITES if style == "data" else words.PARAMETER_WRITES
        text = self.random.choice(templates).format(a=target)
        if target == "p":
            text = header + indent(text, "    ")
        guarded = "with torch.no_grad():\n" + indent(text, "    ")
        self.emit(guarded if style == "guarded" else text, text if style == "data" else guarded)

    def overwrite(self) -> None:
        net = self.random.choice(list(self.networks))
        spare = net.replace("net", "spare")
        loads = [f"{net}.load_state_dict({spare}.state_dict())", f"blend({net}, {spare})"]
        self.emit(self.random.choice(loads if self.chance(0.6) else words.REFILLS))

    def to_numpy(self) -> None:
        name = self.pick(self.pool).name
        way = self.random.choice(["", ".cpu()", ".detach()", ".data"])
        self.emit(f"print({name}{way}.numpy().sum())", f"print({name}.detach().numpy().sum())")

    def keep(self, template: str) -> None:
        """Leave a value of this round for the next."""
        made = [each for each in self.pool if each.shape == FULL and each.storage.startswith("h")]
        if made:
            way = self.random.choice(["", "", ".clone()", ".detach()", ".data"])
            self.emit(template.format(self.pick(made).name + way))

    def inputs(self) -> list[Action]:
        """Start the round's tensors, and return what must happen at its end."""
        if "overwrite" in self.features:
            self.pool.append(Tensor("batch", FULL, "batch", False))
        else:
            self.emit("x = torch.randn(4, 4)")
            self.pool.append(Tensor("x", FULL, "x", False))
        closing: list[Action] = []
        if "carry" in self.features:
            self.pool.append(Tensor("state", FULL, "state", False))
            closing.append(partial(self.keep, "state = {}"))
        if "store" in self.features:
            source, template = self.random.choice(
                [
                    ("torch.stack(memory).mean(0)", "memory.append({})"),
                    ("memory[-1] + 0.5", "memory.append({})"),
                    ("bank + 0.5", "bank[step] = {}[0]"),
                    ("cached + 0.5", "total += {}.mean()"),
                ]
            )
            self.bind(source, Tensor("", FULL, "", False), view=False)
            closing.append(partial(self.keep, template))
        return closing

    def round(self) -> None:
        closing = self.inputs()
        sides = "ab" if "pair" in self.features else "a"
        plan = self.update("a")
        if "b" in sides:
            plan = self.interleave(plan, self.update("b"))
        extras = {
            "parameters": self.write_parameter,
            "overwrite": self.overwrite,
            "numpy": self.to_numpy,
        }
        for feature, action in extras.items():
            if feature in self.features:
                plan.insert(self.random.randint(0, len(plan)), action)
        if "writes" in self.features and self.chance(0.3):
            plan.insert(self.random.randint(1, len(plan)), self.write)
        for action in plan + closing:
            action()
        self.emit(f"print({', '.join(f'loss_{side}.item()' for side in sides)})")

    def interleave(self, first: list[Action], second: list[Action]) -> list[Action]:
        turns = [first] * len(first) + [second] * len(second)
        if self.chance(0.5):
            self.random.shuffle(turns)
        elif self.chance(0.6):  # the usual shape of the bug: both forwards, then both updates
            turns.insert(1, turns.pop())
        return [turn.pop(0) for turn in turns]

    def setup(self, body: str) -> list[str]:
        owned = {"a": ["net_a"], "b": ["net_b"] if "pair" in self.features else []}
        constants = [f"{k} = {v}" for k, v in words.GLOBALS.items() if mentions(body, k)]
        lines = []
        for name, network in self.networks.items():
            spare = name.replace("net", "spare")
            if name == "net_a" or mentions(body, name):
                lines.append(f"{name} = {network}")
            if mentions(body, spare):
                lines.append(f"{spare} = {network}")
        if not owned["b"] and mentions(body, "net_b") and self.chance(0.7):
            owned["a"].append("net_b")
        groups = {
            side: [f"list({net}.parameters())" for net in nets] for side, nets in owned.items()
        }
        for name in ("weight", "offset"):
            if mentions(body, name):
                lines.append(f"{name} = nn.Parameter(torch.randn(4, 4) * 0.5)")
                groups[self.random.choice("ab") if owned["b"] else "a"].append(f"[{name}]")
        for side, group in groups.items():
            if group:
                parameters = " + ".join(group) if group[1:] else f"net_{side}.parameters()"
                optimizer = self.random.choice(words.OPTIMIZERS).format(parameters)
                lines.append(f"opt_{side} = torch.optim.{optimizer}")
        return lines + constants

    def program(self) -> Program:
        self.round()
        bodies = joined(self.lines)
        if self.features & {"carry", "store"} or self.chance(0.6):
            loop = f"for step in range({self.random.randint(2, 3)}):\n"
            bodies = [loop + indent(body, "    ") for body in bodies]
        everything = "\n".join([bodies[0], *(text for text, _ in self.functions)])
        helpers = [text for name, text in words.HELPERS.items() if mentions(everything, name)]
        setup, in_main = self.setup(everything), self.chance(0.25)
        texts = []
        for version, body in enumerate(bodies):
            script = "\n".join([*setup, *(each[version] for each in self.functions), body])
            if in_main:
                script = f"def main():\n{indent(script, '    ')}\n\nmain()"
            texts.append("\n\n".join([IMPORTS, *helpers, script]) + "\n")
        return Program(*texts)


def mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<![.\w]){name}\b", text) is not None


def joined(lines: Sequence[tuple[str, str]]) -> list[str]:
    return ["\n".join(version) for version in zip(*lines, strict=True)]


def programs() -> st.SearchStrategy[Program]:
    # Drawn choice by choice, a run is mostly near-copies of its simplest programs.
    return st.randoms(use_true_random=True).map(lambda random: Writer(random).program())


def sample(number: int, start: int = 0) -> list[Program]:
    """The same programs for the same seed."""
    found: list[Program] = []

    @seed(start)
    @settings(
        max_examples=number,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(programs())
    def collect(program: Program) -> None:
        found.append(program)

    collect()
    return found
