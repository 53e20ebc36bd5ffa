"""Iterables and loops. A long or unknown loop runs about twice, so that carried state shows."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from autofix import limits
from autofix.domain.tensors import Tensor, Unknown, learn_rank, measured
from autofix.domain.values import (
    NONE,
    Const,
    Consumer,
    Dict,
    Frame,
    Instance,
    Kind,
    NonTensor,
    Seq,
    Stream,
    Value,
    likely,
)
from autofix.interpreter.classes import member_of
from autofix.interpreter.conditions import test
from autofix.interpreter.machine import Flow, Machine
from autofix.interpreter.repeats import Repeats, experience
from autofix.interpreter.rounds import activity, further_rounds, is_plain, needs_no_further_round


class _LeftLoopError(Exception):
    def __init__(self, owner: object, flow: Flow | None = None) -> None:
        self.owner, self.flow = owner, flow


def iteration_index(m: Machine, number: int, first: int | None = None) -> NonTensor:
    """The counter of a loop that was cut short, in a round that stands for all later ones."""
    index = NonTensor(
        m.unique(hash(("iteration", m.frame.source.origin(m.node.lineno)))), Kind.NUMBER, number
    )
    index.above = first
    return index


def next_index(m: Machine, latest: Value, first: int | None) -> NonTensor:
    """The counter of the next round.

    It has the term of `latest + 1`, so that tests of both agree.
    """
    index = NonTensor(m.operate("add", latest, Const(1)).term(), Kind.NUMBER, likely(latest, 0) + 1)
    index.above = first
    return index


def widened(m: Machine, old: Value, new: Value) -> Value:
    """A counter's value in a round that stands for all later ones."""
    is_cut = m.nesting.cut_loops or m.nesting.is_later_call
    before, after = likely(old), likely(new)
    if not is_cut or type(before) is not int or type(after) is not int or after <= before:
        return new
    counter = NonTensor(
        hash(("counter", new.term())) if type(new) is Const else new.term(), Kind.NUMBER, after
    )
    counter.above = (
        before if isinstance(old, Const) or getattr(old, "above", None) is not None else None
    )
    return counter


def resolve(m: Machine, iterable: Value) -> Seq | Stream:
    if isinstance(iterable, (Seq, Stream)):
        return iterable
    if isinstance(iterable, Dict):
        return Seq([key for key, _ in iterable.entries.values()], exact=iterable.exact)
    if isinstance(iterable, Tensor):
        items = m.library.members(m, iterable, None)
        return Seq(items, "open" if isinstance(iterable, Unknown) else "list", exact=False)
    if isinstance(iterable, Instance):
        if member_of(m, iterable.cls, "__next__"):
            return endless(m, lambda: m.invoke(iterable, "__next__"))
        if member_of(m, iterable.cls, "__iter__"):
            inner = m.invoke(iterable, "__iter__")
            if inner is not iterable:
                return resolve(m, inner)
    if isinstance(text := likely(iterable), str) and len(text) <= limits.LOOPED_CONSTANTS:
        return Seq([Const(letter) for letter in text])
    if isinstance(iterable, (NonTensor, Const)):
        kind = iterable.kind if isinstance(iterable, NonTensor) else Kind.OTHER
        items = [NonTensor(hash((iterable.term(), number)), kind) for number in range(2)]
        return Seq(items, exact=False)
    return endless(m, m.unknown)


def endless(m: Machine, make: Callable[[], Value]) -> Stream:
    """An iterable of unknown length, whose every item is made anew."""

    def push(consume: Consumer) -> None:
        before = len(m.autograd.backwards)
        consume(make())
        first = len(m.autograd.backwards)
        consume(make())
        for _ in further_rounds(m, before, first):
            consume(make())

    return Stream(push, exact=False)


def each(m: Machine, iterable: Value, consume: Consumer) -> None:
    source = resolve(m, iterable)
    is_cut = not source.exact or (
        isinstance(source, Seq)
        and len(source.items) > limits.LOOPED_CONSTANTS
        and all(
            isinstance(item, Const) and not isinstance(item.value, str) for item in source.items
        )
        and source.kind != "range"
    )
    if is_cut:
        m.note_guess()
    m.nesting.cut_loops += is_cut
    try:
        if isinstance(source, Stream):
            source.push(consume)
        else:
            _each_item(
                m, source, consume, limits.LOOPED_CONSTANTS if is_cut and source.exact else None
            )
    finally:
        m.nesting.cut_loops -= is_cut


def _each_item(m: Machine, source: Seq, consume: Consumer, limit: int | None) -> None:
    backwards, items = m.autograd.backwards, source.items[:limit]
    before = latest = len(backwards)
    for item in items:
        latest = len(backwards)
        consume(item)
    if source.exact or len(items) < 2:
        return
    for is_carried in further_rounds(m, before, latest):
        if source.kind == "range":
            consume(item := next_index(m, item, likely(items[0])))
        elif source.kind == "open":
            consume(m.unknown())
        elif is_carried and isinstance(item, (Tensor, NonTensor)):  # one row is as good as another
            consume(item)


def collect(m: Machine, iterable: Value) -> Seq:
    source = resolve(m, iterable)
    if isinstance(source, Seq):
        return Seq(list(source.items), exact=source.exact)
    result = Seq([])
    cut_before = m.nesting.cut_loops

    def keep(item: Value) -> None:
        result.items.append(item)
        result.exact &= m.nesting.cut_loops == cut_before

    source.push(keep)
    result.exact &= source.exact
    return result


def first_item(m: Machine, iterable: Value) -> Value | None:
    found: list[Value] = []

    def stop(item: Value) -> None:
        found.append(item)
        raise _LeftLoopError(found)

    try:
        each(m, iterable, stop)
    except _LeftLoopError as left:
        if left.owner is not found:
            raise
    return found[0] if found else None


def unpack(m: Machine, value: Value, count: int) -> list[Value]:
    if isinstance(value, Tensor):
        return m.library.members(m, value, count)
    if isinstance(value, NonTensor):
        members = [
            NonTensor(hash((value.identity, Const(n).term())), value.kind) for n in range(count)
        ]
        if isinstance(tensor := value.shape_of, Tensor):
            learn_rank(tensor, count)
            return [measured(size, tensor, dim) for dim, size in enumerate(members)]
        return list(members)
    if isinstance(value, Seq) and value.parts is not None:
        return value.parts(count)
    items = [] if isinstance(value, Const) else collect(m, value).items
    return items[:count] + [m.unknown("unpacked") for _ in range(count - len(items))]


def _iterate(
    m: Machine, frame: Frame, body: list[ast.stmt], is_later: bool, *, only_counts: bool
) -> Flow | None:
    """Run one round of a loop's body.

    A loop `only_counts` if it is cut short, and its rounds differ only in a counter or a batch.
    """
    nesting = m.nesting
    outside = m.frame, nesting.is_later_iteration, nesting.repeats_since
    m.time += 1
    nesting.iterations.append(m.time)
    m.frame, nesting.is_later_iteration = frame, is_later
    if is_later and only_counts:
        nesting.repeats_since = experience(m)
    try:
        return m.execute(body)
    finally:
        nesting.iterations.pop()
        m.frame, nesting.is_later_iteration, nesting.repeats_since = outside


def run_for(m: Machine, node: ast.For | ast.AsyncFor) -> Flow | None:
    frame, iterable = m.frame, m.evaluate(node.iter)
    rounds, cut_before, before = 0, m.nesting.cut_loops, activity(m)
    repeats, only_counts = Repeats(m, node), False

    def run_round(item: Value) -> None:
        nonlocal rounds, only_counts
        producer = m.frame
        m.frame = frame
        m.assign(node.target, item)
        m.frame = producer
        flow = _iterate(m, frame, node.body, rounds > 0, only_counts=only_counts)
        rounds += 1
        if m.nesting.cut_loops > cut_before:
            repeats.note_round(rounds)
        if flow is not None and flow is not Flow.CONTINUE:
            raise _LeftLoopError(run_round, flow)
        m.frame = frame
        only_counts = m.nesting.cut_loops > cut_before and is_plain(m, item)
        if only_counts and (
            needs_no_further_round(m, node, before)
            or (rounds == 1 and repeats.skips_second_round())
        ):
            raise _LeftLoopError(run_round)
        m.frame = producer

    m.node = node.iter
    try:
        each(m, iterable, run_round)
    except _LeftLoopError as left:
        if left.owner is not run_round:
            raise
        m.frame = frame
        if left.flow is not None:
            return None if left.flow is Flow.BREAK else left.flow
    return m.execute(node.orelse)


def run_while(m: Machine, node: ast.While) -> Flow | None:
    backwards = m.autograd.backwards
    before = latest = len(backwards)
    repeats = Repeats(m, node)

    def rounds() -> Iterator[object]:
        yield from range(2)
        yield from further_rounds(m, before, latest)

    m.note_guess()
    m.nesting.cut_loops += 1
    try:
        for number, _ in enumerate(rounds()):
            if not test(m, node.test, True, firm=True):
                break
            latest = len(backwards)
            flow = _iterate(m, m.frame, node.body, number > 0, only_counts=True)
            repeats.note_round(number + 1)
            if flow is not None and flow is not Flow.CONTINUE:
                return None if flow is Flow.BREAK else flow
            if not number and repeats.skips_second_round():
                break
    finally:
        m.nesting.cut_loops -= 1
    return m.execute(node.orelse)


def comprehension(
    m: Machine, generators: list[ast.comprehension], produce: Callable[[], Value]
) -> Stream:
    outer, first = m.frame, m.evaluate(generators[0].iter)
    frame = Frame(outer.source, outer, outer.caller, outer.call, outer.function)
    frame.host = outer.host

    def run(level: int, consume: Consumer) -> None:
        generator = generators[level]

        def run_round(item: Value) -> None:
            producer = m.frame
            m.frame = frame
            m.budget.steps += 1
            m.check_budget()
            m.assign(generator.target, item)
            if all(test(m, condition) for condition in generator.ifs):
                if level + 1 < len(generators):
                    run(level + 1, consume)
                else:
                    consume(produce())
            m.frame = producer

        iterable = m.evaluate(generator.iter) if level else first
        m.node = generator.iter
        each(m, iterable, run_round)

    def push(consume: Consumer) -> None:
        consumer_frame, consumer_node = m.frame, m.node

        def hand_over(item: Value) -> None:
            m.frame, m.node = consumer_frame, consumer_node
            consume(item)
            m.frame = frame

        m.frame = frame
        try:
            run(0, hand_over)
        finally:
            m.frame, m.node = consumer_frame, consumer_node

    return Stream(push)


def run_yield(m: Machine, value: Value) -> Value:
    frame, node = m.frame, m.node
    if frame.host.on_yield is not None and frame.host.caller is not None:
        m.frame, m.node = frame.host.caller, frame.host.call or node
        try:
            frame.host.on_yield(value)
        finally:
            m.frame, m.node = frame, node
    return NONE
