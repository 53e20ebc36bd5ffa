"""Training loops with one or two faults each, among things that a fix for them could upset."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from textwrap import indent

from . import agents
from . import vocabulary as words
from .script import Script, WideProgram
from .writes import faulty_loss, keep, read, watch_gradient

Plan = list[Callable[[], object]]
"""A round as steps that each write some statements, so that others can be put between them."""


def forward(s: Script, side: str, source: str = "x") -> str:
    name = s.bind(f"net_{side}({source})")
    return s.bind(s.fill(words.OPS, name)) if s.chance(0.3) else name


def compute_loss(s: Script, side: str, source: str) -> None:
    if s.chance(0.08):
        faulty_loss(s, source, f"loss_{side}")
    else:
        s.emit(f"loss_{side} = {s.fill(words.LOSSES, source)}")


def backward(s: Script, side: str, arguments: str = "") -> None:
    call = f"loss_{side}.backward({arguments})"
    if s.chance(0.015):
        s.hides_faults = True
        call = f"try:\n    {call}\nexcept RuntimeError:\n    print(-1)"
    s.emit(call)


def discard(s: Script, side: str) -> None:
    with s.guard(0.15):
        s.emit(f"opt_{side}.zero_grad()")


def update(s: Script, side: str, arguments: str = "") -> Plan:
    if not arguments and s.chance(0.08):
        return [partial(s.emit, f"update(opt_{side}, loss_{side})")]
    run = partial(backward, s, side, arguments)
    zero, step = f"opt_{side}.zero_grad()", f"opt_{side}.step()"
    if s.chance(0.12):
        every = s.random.choice([2, 3, 5])
        s.is_long |= every > 2
        return [run, partial(s.emit, f"if (step + 1) % {every} == 0:\n    {step}\n    {zero}")]

    clear, advance = partial(discard, s, side), partial(s.emit, step)
    return [clear, run, advance] if s.chance(0.75) else [run, advance, clear]


def effect(s: Script) -> None:
    side = s.choose(list(s.networks))
    with s.guard(0.45), s.callback(0.4):
        s.emit(s.fill(words.EFFECTS, net=f"net_{side}", opt=f"opt_{side}"))


def disturbed(s: Script, plan: Plan) -> Plan:
    """Add hooks, and statements between the steps."""
    for _ in range(s.random.choice([0, 1, 1, 2])):
        plan.insert(s.random.randint(0, len(plan)), partial(effect, s))
    if s.chance(0.1):
        side = s.choose(list(s.networks))
        s.preparations.append(f"schedule = torch.optim.lr_scheduler.StepLR(opt_{side}, 1, 0.7)")
        plan.insert(s.random.randint(0, len(plan)), partial(s.emit, "schedule.step()"))
    if s.chance(0.25):
        side = s.choose(list(s.networks))
        s.preparations.append(s.fill(words.HOOKS, net=f"net_{side}", opt=f"opt_{side}"))
    return plan


def written_tensor(s: Script) -> Plan:
    """Cured out of place, by a clone, or by clearing `inplace`."""
    faulty_loss(s, forward(s, "a"), "loss_a")
    return disturbed(s, update(s, "a")) if s.chance(0.15) else update(s, "a")


def early_step(s: Script) -> Plan:
    """An actor and its critic, or a GAN. Cured by moving an update, or with `inputs=`."""
    s.networks["b"] = s.choose(words.NETWORKS)
    action = forward(s, "b")
    judged = f"{action}.detach()" if s.chance(0.5) else "torch.randn(4, 4)"
    compute_loss(s, "a", forward(s, "a", judged))
    compute_loss(s, "b", forward(s, "a", action))
    if s.chance(0.15):
        watch_gradient(s, action)
    first, second = update(s, "a"), update(s, "b")
    if s.chance(0.5):
        # The critic's gradient from the actor's loss is thrown away here, if this runs.
        second.append(partial(discard, s, "a"))
    return disturbed(s, first + second)


def shared_features(s: Script) -> Plan:
    """A second network learns from the output of the first. Cured by a detach."""
    s.networks["b"] = s.choose(words.NETWORKS)
    features = forward(s, "a")
    if s.chance(0.25):
        watch_gradient(s, features)
    compute_loss(s, "a", features)
    given = relay(s, features) if s.chance(0.25) else features
    compute_loss(s, "b", forward(s, "b", given))
    retain = "retain_graph=True" if s.chance(0.3) else ""
    return disturbed(s, update(s, "a", retain) + update(s, "b"))


def relay(s: Script, name: str) -> str:
    return s.bind(s.fill(words.RELAYS, name))


def two_passes(s: Script) -> Plan:
    """Two losses on one graph. Cured with `retain_graph`."""
    features = forward(s, "a")
    if s.chance(0.2):
        watch_gradient(s, features)
    compute_loss(s, "a", features)
    other = s.bind(s.fill(words.LOSSES, features), "extra")
    first = s.choose(
        [
            f"{other}.backward()",
            f"{other}.backward()",
            f"{features}.backward(gradient=x)",
            f"print(torch.autograd.grad({other}, next(net_a.parameters()))[0].sum())",
            f"print(torch.autograd.grad({features}, next(net_a.parameters()), x)[0].sum())",
        ]
    )

    def first_pass() -> None:
        with s.guard(0.2):
            s.emit(first)

    plan = update(s, "a")
    plan.insert(s.random.randint(0, len(plan) // 3), first_pass)
    return disturbed(s, plan)


def fragile_passes(s: Script) -> Plan:
    """Two losses on a graph with a custom or compiled backward, which `retain_graph` may upset."""
    # No second fault: the reference of a program that still has this one would repeat the pass.
    source, name = s.bind("net_a(x)"), s.name("h")
    op, meaning = (each.format(a=source) for each in s.random.choice(words.FRAGILE_OPS))
    s.emit(f"{name} = {op}.tanh()", f"{name} = ({meaning}).tanh()")
    s.emit(f"loss_a = {s.fill(words.LOSSES, name)}")
    s.emit("opt_a.zero_grad()")
    # A compiled backward refuses to keep its graph only if its first call did not.
    with s.block("if step > 0:") if "compiled" in op else s.guard(0.3):
        s.emit(f"{s.fill(words.LOSSES, name)}.backward()")
    return [partial(s.emit, "loss_a.backward()\nopt_a.step()")]


def overwritten(s: Script) -> Plan:
    """Weights or inputs are replaced before the backward pass. Cured by moving the write."""
    compute_loss(s, "a", forward(s, "a"))
    reader = keep(s, s.choose(["x", "next(net_a.parameters())"])) if s.chance(0.3) else None
    with s.guard(0.15):
        s.emit(s.choose(words.OVERWRITES))
    if reader:
        read(s, f"{reader}.detach()", "loss_a")
    return disturbed(s, update(s, "a"))


def carried_state(s: Script) -> Plan:
    """A graph lasts into the next round, where cutting it changes the gradients."""
    hidden = s.bind(f"torch.tanh(net_a(x + {s.choose(['state', 'state * 0.5'])}))")
    compute_loss(s, "a", hidden)
    s.emit(f"state = {relay(s, hidden)}{s.choose(['', '', '.detach()'])}")
    return disturbed(s, update(s, "a"))


def leaf_update(s: Script) -> Plan:
    """Cured by `no_grad`, which is what the twin has."""
    # No second fault: while the leaf write stands, a fix for another could not be judged.
    s.emit(f"loss_a = {s.fill(words.LOSSES, forward(s, 'a', 'x @ weight'))}")

    def write() -> None:
        if s.chance(0.5):
            text = s.choose(words.LEAF_UPDATES)
        else:
            name = s.bind(s.fill(words.RELAYS, "weight"), "p") if s.chance(0.4) else "weight"
            text = s.fill(words.PARAMETER_WRITES, name)
        with s.guard(0.25):
            s.emit(text, "with torch.no_grad():\n" + indent(text, "    "))

    plan = update(s, "a")
    plan.insert(len(plan) if s.chance(0.8) else 0, write)
    return disturbed(s, plan)


def leaf_operand(s: Script) -> Plan:
    """What is added to the leaf must learn, so `no_grad` is the wrong cure."""
    added, name = forward(s, "a"), s.name("h")
    if s.chance(0.6):
        store, fetch = s.random.choice([each for each in words.KEEPERS if "detach" not in each[0]])
        s.emit(store.format(a=added, k="holder"))
        added = fetch.format(k="holder")
    leaf = s.choose(["weight", "weight.t()", "torch.randn(4, 4, requires_grad=True)"])
    s.emit(f"{name} = {leaf}", f"{name} = {leaf}.clone()")
    s.emit(s.fill(["{a} += {b}", "{a} *= {b}", "{a}.add_({b})"], name, b=added))
    s.emit(f"loss_a = {s.fill(words.LOSSES, name)}")
    return update(s, "a")


FAULTS = [
    *[written_tensor] * 12,
    *[early_step] * 5,
    *[shared_features] * 3,
    *[two_passes, overwritten, leaf_update] * 2,
    *[carried_state, leaf_operand, fragile_passes],
]
AGENT_SHARE = 0.3


def generate(random: Random) -> WideProgram:
    if random.random() < AGENT_SHARE:
        return agents.generate(random)
    s = Script(random)
    s.emit(f"x = {s.choose(words.INPUTS)}")
    for step in random.choice(FAULTS)(s):
        step()
    for statement in s.after_backward:
        with s.guard(0.3):
            s.emit(statement)
    s.emit(f"print({', '.join(f'loss_{side}.item()' for side in s.networks)})")
    return s.program()


def sample(number: int, seed: int = 0, start: int = 0) -> Iterator[WideProgram]:
    """The same programs for the same seed, however many are asked for."""
    return (generate(Random(f"{seed} {index}")) for index in range(start, start + number))
