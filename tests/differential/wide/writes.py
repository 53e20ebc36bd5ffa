"""A forward pass that writes to a saved tensor, and the things that would notice a wrong cure."""

from __future__ import annotations

from dataclasses import dataclass, field

from . import vocabulary as words
from .script import Script


@dataclass
class Target:
    """The tensor to be written."""

    name: str
    readers: list[str] = field(default_factory=list)
    """Expressions that may or may not show the write."""
    results: list[str] = field(default_factory=list)
    """What was computed from it before the write, and must reach the loss."""
    needs_grad: bool = True


def saved_result(s: Script, source: str) -> Target:
    return Target(s.bind(s.fill(words.SAVES_OUTPUT, source)))


def saved_operand(s: Script, source: str) -> Target:
    name = s.bind(f"{source} + 0.1")
    return Target(name, results=[s.bind(s.fill(words.SAVES_INPUT, name))])


def relayed(s: Script, source: str) -> Target:
    """The written name is not the first that the memory has."""
    first = s.random.choice([saved_result, saved_operand])(s, source)
    name = s.bind(s.fill(words.RELAYS, first.name))
    return Target(name, [first.name] if s.chance(0.7) else [], first.results)


def kept_by_helper(s: Script, source: str) -> Target:
    helper, reader = s.random.choice(
        [("remember", "kept[-1]"), ("tap", "tap.last"), ("box.keep", "box.value")]
    )
    return Target(s.bind(f"{helper}({s.fill(words.SAVES_OUTPUT, source)})"), [reader])


def kept_by_hook(s: Script, source: str) -> Target:
    layer, way = s.name("layer"), s.choose(["", ".detach()"])
    if s.chance(0.5):
        hook = f"register_forward_hook(lambda m, i, o: seen.update(value=o{way}))"
        s.preparations += [
            f"{layer} = {s.choose(words.NETWORKS_THAT_SAVE_OUTPUT)}",
            f"{layer}.{hook}",
        ]
        return Target(s.bind(f"{layer}({source})"), ['seen["value"]'])
    hook = f"register_forward_pre_hook(lambda m, i: seen.update(value=i[0]{way}))"
    s.preparations += [f"{layer} = nn.Linear(4, 4)", f"{layer}.{hook}"]
    name = s.bind(f"{source} + 0.1")
    return Target(name, ['seen["value"]'], [s.bind(f"{layer}({name})")])


def kept_by_late_hook(s: Script, source: str) -> Target:
    layer, s.is_long = s.name("layer"), True
    s.preparations += [f"{layer} = Gate()", 'seen["value"] = probe']
    with s.block(s.choose(["if step == 6:", *words.LATE_LOOPS])):
        s.emit(f"{layer}.register_forward_hook(lambda m, i, o: seen.update(value=o.detach()))")
    return Target(s.bind(f"{layer}({source})"), ['seen["value"]'])


def kept_in_late_rounds(s: Script, source: str) -> Target:
    """The function that keeps it comes out of a list, after several that do not."""
    stages, s.is_long = s.name("stages"), True
    items = "[same for _ in range(6)] + [remember for _ in range(6)]"
    store, fetch = s.random.choice(
        [(items, "{}.pop(0)"), (items, "{}[step]"), (f"iter({items})", "next({})")]
    )
    s.preparations += [f"{stages} = {store}", "kept.append(probe)"]
    name = saved_result(s, source).name
    s.emit(f"{fetch.format(stages)}({name}.detach())")
    return Target(name, ["kept[-1]"])


def through_blocks(s: Script, source: str) -> Target:
    """A slice of six blocks, or of their results, may hold the last result."""
    blocks, held, part = s.name("blocks"), s.name("held"), s.choose(words.SLICES)
    s.preparations.append(f"{blocks} = {s.choose(words.BLOCKS)}")
    name, way = s.bind(f"{source}.tanh()"), s.choose(["results", "blocks", "hooks"])
    advance = f"{name} = torch.tanh(block({name}))"
    if way == "hooks":
        hook = f"block.register_forward_pre_hook(lambda m, i: {held}.append(i[0]))"
        s.preparations += [f"{held} = []", f"for block in {blocks}{part}:\n    {hook}"]
        s.emit(f"{held}.clear()")
        results = s.bind(f"sum(block({name}) for block in {blocks})")
        return Target(name, [f"sum({held}, probe)"], [results])
    s.emit(f"{held} = []")
    if way == "blocks":
        s.emit(f"for block in {blocks}[:2]:\n    {advance}")
        s.emit(f"for block in {blocks}{part}:\n    {advance}\n    {held}.append({name})")
        return Target(name, [f"sum({held}, probe)"])
    s.emit(f"for block in {blocks}:\n    {advance}\n    {held}.append({name})")
    return Target(name, [f"sum({held}{part}, probe)"])


def lasting_input(s: Script, source: str) -> Target:
    name = s.bind(s.choose(words.LASTING_INPUTS))
    return Target(name, results=[s.bind(f"{source} * {name}")], needs_grad=False)


def strided(s: Script, source: str) -> Target:
    """Its layout decides whether a later `view` works, and whether `contiguous` copies."""
    if s.chance(0.6):
        name = s.bind(s.fill(words.SAVES_OUTPUT[:3], f"{source}.contiguous().t()"))
        return Target(name, [f"{name}.t().view(-1)"])
    wide = s.fill(words.SAVES_OUTPUT, f"{source}.repeat(1, 2)")
    name = s.bind(f"{wide}[:, {s.choose([':4', '::2'])}]")
    return Target(name, [s.bind(s.fill(["{a}.contiguous()", "{a}.reshape(-1)"], name), "k")])


def low_precision(s: Script, source: str) -> Target:
    with s.block(f"with {s.choose(words.AUTOCASTS)}:"):
        name = s.bind(s.fill(words.SAVES_OUTPUT[:3], f"{source} @ batch"))
    # Rounding is too close to the tolerance to show which type the result has.
    return Target(name, [f"torch.full((1,), float({name}.element_size()))"])


ORIGINS = [
    *[saved_result] * 6,
    *[saved_operand, relayed] * 3,
    *[kept_by_helper, kept_by_hook, lasting_input, strided, low_precision],
    *[through_blocks, through_blocks, kept_by_late_hook, kept_in_late_rounds],
]


def keep(s: Script, name: str) -> str:
    """Keep hold of a tensor or of part of it, and return the way back to it."""
    source = name
    if s.chance(0.35):
        source = s.fill(words.RELAYS, source)
    if s.chance(0.35):
        source = s.fill(words.PARTS, source)
    if s.chance(0.5):
        store, fetch = s.random.choice(words.KEEPERS)
        holder = s.name("k")
        s.emit(store.format(a=source, k=holder))
        return fetch.format(k=holder)
    if s.chance(0.7):
        return s.bind(source, "k")
    alias = s.bind("torch.zeros(4)", "k")
    with s.guard(1):
        s.emit(f"{alias} = {source}")
    return alias


def watch_gradient(s: Script, name: str) -> None:
    if s.chance(0.5):
        s.emit(s.fill(words.TENSOR_HOOKS, name))
    else:
        s.emit(f"{name}.retain_grad()")
        s.after_backward.append(f"print({name}.grad.abs().sum())")


def operand(s: Script) -> str:
    if s.chance(0.85):
        return s.choose(words.OPERANDS)
    name = s.bind("0.5", "by")
    with s.guard(1):
        s.emit(f"{name} = {s.choose(words.OPERANDS)}")
    return name


def write(s: Script, target: Target) -> None:
    name, templates = target.name, s.random.choice(words.WRITES)
    if s.chance(0.1):
        source = s.fill(words.HOLDERS, name)
        holder = s.bind(source, "holder")
        name, templates = f"{holder}.value", words.METHODS
        target.readers.append(name)
        if source.startswith("Counted"):
            s.after_training.append(f"print({holder}.sets)")
    elif s.chance(0.02):
        templates, s.hides_faults = words.UNTRACKED, True
    template = s.choose(templates)
    # A lasting input that took in a graph would carry it into the next round.
    by = operand(s) if target.needs_grad and "{b}" in template else "probe.cos()"
    with s.guard(0.15):
        s.emit(s.fill([template], name, b=by, k=s.name("k")))


def read(s: Script, reader: str, loss: str) -> None:
    """Make the value count: in the loss, the output or a buffer."""
    if s.chance(0.1):
        if s.chance(0.02):  # rarely, as the analysis then takes seconds
            s.after_training.append(words.BUSYWORK)
        s.after_training.append(f"print({reader}.sum())")
        return
    with s.guard(0.35):
        if s.chance(0.6):
            s.emit(f"{loss} = {loss} + {s.fill(words.TERMS, reader)}")
        else:
            with s.callback(0.3):
                uses = ["print({a}.sum())", "log.append({a}.sum().item())", "tracker({a})"]
                s.emit(s.fill(uses, reader))


def number_or_tensor(s: Script, source: str, loss: str) -> None:
    """A value that has no `clone` in some rounds."""
    name, tensor = s.name("scale"), s.choose([f"{source}.sigmoid()", "torch.rand(4)"])
    first, second = s.random.sample(["0.5", tensor], 2)
    s.emit(f"{name} = {first}")
    with s.guard(1):
        s.emit(f"{name} = {second}")
    result = s.bind(f"{source} * {name}")
    if s.chance(0.5):
        alias = s.bind(name, "k")
        result = f"({result} + {alias})"
    s.emit(s.fill(words.AUGMENTED, name, b="0.7"))
    s.emit(f"{loss} = {s.fill(words.LOSSES, f'({result} + {name})')}")


def faulty_loss(s: Script, source: str, loss: str) -> None:
    """Compute the loss from the source by way of a write."""
    if s.chance(0.05):
        number_or_tensor(s, source, loss)
        return
    target = s.random.choice(ORIGINS)(s, source)
    for _ in range(s.random.choice([0, 0, 1, 1, 1, 2])):
        target.readers.append(keep(s, target.name))
    if target.needs_grad and s.chance(0.12):
        watch_gradient(s, target.name)
    seed = s.bind(f"{target.name}.detach()", "seed") if s.chance(0.08) else None
    for _ in range(s.random.choice([1, 1, 1, 1, 2])):
        write(s, target)
    result = target.name
    if s.chance(0.3):
        result = s.bind(s.fill(words.OPS, result))
    terms = [s.fill(words.LOSSES, each) for each in [result, *target.results]]
    s.emit(f"{loss} = {' + '.join(terms)}")
    for reader in target.readers:
        read(s, reader, loss)
    if seed:
        seeded_pass(s, [result, *target.results][-1], seed)


def seeded_pass(s: Script, output: str, seed: str) -> None:
    """A backward pass that alone reads the alias."""
    if s.chance(0.5):
        s.emit(f"{output}.backward(gradient={seed}, retain_graph=True)")
        s.emit("log.append(gradient_size(net_a))")
    else:
        arguments = f"{output}, next(net_a.parameters()), grad_outputs={seed}, retain_graph=True"
        s.emit(f"print(torch.autograd.grad({arguments})[0].abs().sum())")
