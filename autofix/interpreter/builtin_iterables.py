"""The built-in functions that make, measure and walk iterables."""

from __future__ import annotations

from autofix import limits
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import (
    FALSE,
    NONE,
    Arguments,
    Const,
    Consumer,
    Dict,
    Instance,
    Kind,
    Length,
    NonTensor,
    Seq,
    Stream,
    Value,
    constant,
    likely,
    tuple_of,
)
from autofix.interpreter import containers, registries
from autofix.interpreter.classes import member_of
from autofix.interpreter.conditions import boolean, note_round
from autofix.interpreter.loops import first_item, iteration_index, next_index, resolve
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Handler


def _range(m: Machine, arguments: Arguments) -> Value:
    given = arguments.positional[:3] or [NONE]
    bounds = [likely(bound) if type(likely(bound)) is int else None for bound in given]
    start, stop, step = ([0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1])[:3]
    step = step or 1
    if start is not None and stop is not None:
        numbers = range(start, stop, step)
        is_constant = all(isinstance(bound, Const) for bound in given)
        # Counting a list's members must reach each of them, however many there are.
        counts_members = any(isinstance(b, Length) or getattr(b, "counts", False) for b in given)
        if not numbers[limits.COUNTED_MEMBERS if counts_members else limits.EXACT_ITERATIONS :]:
            if is_constant:
                return Seq([Const(number) for number in numbers], "range")
            if counts_members:
                counted: list[Value] = [NonTensor(m.unique(n), Kind.NUMBER, n) for n in numbers]
                if counted and step == 1:
                    note_round(m, counted[-1], given[len(given) > 1], is_last=True)
                return Seq(counted, exact=False)
    if start is not None and (len(given) == 1 or isinstance(given[0], Const)):
        items = [Const(start), iteration_index(m, start + step, start if step > 0 else None)]
        if step == 1:
            bound = given[len(given) > 1] if isinstance(given[len(given) > 1], NonTensor) else None
            note_round(m, items[0], bound, is_last=False)
            note_round(m, items[1], bound, is_last=True)
    else:
        first = stop + 2 if step < 0 and stop is not None else 1 if step < 0 else 0
        items = [iteration_index(m, first), iteration_index(m, first + (1 if step > 0 else -1))]
    return Seq(items, "range", exact=False)


def _len(m: Machine, arguments: Arguments) -> Value:
    value = arguments.first()
    if isinstance(value, Instance) and member_of(m, value.cls, "__len__"):
        return m.invoke(value, "__len__")
    if not isinstance(value, (Seq, Dict)):
        return NonTensor(
            hash(("len", value.shape if isinstance(value, Tensor) else value.term())), Kind.NUMBER
        )
    count = len(value.items if isinstance(value, Seq) else value.entries)
    if value.exact or not count:
        return Length(count)
    length = NonTensor(hash(("len", value.term())), Kind.NUMBER, count)
    length.above, length.counts = 0, True
    return length


def _enumerate(m: Machine, arguments: Arguments) -> Value:
    iterable, start = arguments.first(), likely(arguments.get(1, "start"), 0)
    start = start if isinstance(start, int) else 0

    def push(consume: Consumer) -> None:
        count, cut_before = 0, m.nesting.cut_loops
        index: Value = NONE
        source = resolve(m, iterable)
        last = max(len(source.items) - 1, 1) if isinstance(source, Seq) else 1

        def number(item: Value) -> None:
            nonlocal count, index
            is_cut = m.nesting.cut_loops > cut_before
            if isinstance(index, NonTensor):
                index = next_index(m, index, start)
            elif count and is_cut:
                index = iteration_index(m, start + count, start)
            else:
                index = Const(start + count)
            if is_cut and not start and count <= last:
                # An object's `__len__` is the program's code, which `enumerate` does not call.
                stop = None if isinstance(iterable, Instance) else _len(m, arguments)
                note_round(m, index, stop, is_last=count == last)
            count += 1
            consume(tuple_of(index, item))

        m.each(source, number)

    return Stream(push)


def _is_open_range(value: Value) -> bool:
    return isinstance(value, Seq) and value.kind == "range" and not value.exact


def zip_items(m: Machine, arguments: Arguments) -> Value:
    iterables = arguments.positional
    if arguments.is_open and not iterables:
        return m.unknown("zip")
    lazy = next((each for each in iterables if isinstance(each, Stream)), None)
    columns = [Seq([]) if each is lazy else m.collect(each) for each in iterables]

    def cell(source: Value, column: Seq, index: int) -> Value | None:
        if index < len(column.items):
            return column.items[index]
        if isinstance(source, Tensor):
            return m.library.members(m, source, index + 1)[index]
        if _is_open_range(source):
            return iteration_index(m, likely(column.items[0], 0) + index)
        return NonTensor(m.unique(index)) if isinstance(source, NonTensor) else None

    def row(index: int, lazy_item: Value = NONE) -> Seq | None:
        pairs = zip(iterables, columns, strict=True)
        cells = [lazy_item if each is lazy else cell(each, column, index) for each, column in pairs]
        present = [value for value in cells if value is not None]
        return Seq(present, "tuple", exact=False) if len(present) == len(cells) else None

    if lazy is None:
        pairs = list(zip(iterables, columns, strict=True))
        known = [
            column
            for each, column in pairs
            if not (isinstance(each, (Tensor, NonTensor)) or _is_open_range(each))
        ]
        count = min((len(column.items) for column in known or columns), default=0)
        rows = [each for index in range(count) if (each := row(index))]
        return Seq(list(rows), exact=all(column.exact for column in known or columns))

    def push(consume: Consumer) -> None:
        seen: list[Value] = []

        def pair(item: Value) -> None:
            found = row(len(seen), item)
            seen.append(item)
            if found:
                consume(found)

        m.each(lazy, pair)

    return Stream(push)


def _map(m: Machine, arguments: Arguments) -> Value:
    function, rows, node = arguments.first(), zip_items(m, arguments.rest()), m.node

    def apply(row: Value) -> Value:
        m.node = node
        return m.call(function, Arguments(m.collect(row).items))

    frame = m.frame

    def push(consume: Consumer) -> None:
        def one(row: Value) -> None:
            consumer, m.frame = m.frame, frame
            result = apply(row)
            m.frame = consumer
            consume(result)

        m.each(rows, one)

    return Stream(push)


def _filter(m: Machine, arguments: Arguments) -> Value:
    keep, items = arguments.first(), m.collect(arguments.get(1) or NONE)

    def is_kept(item: Value) -> bool:
        return m.truth(item if constant(keep, keep) is None else m.call(keep, Arguments([item])))

    return Seq([item for item in items.items if is_kept(item)], exact=items.exact)


def sequence_maker(kind: str) -> Handler:
    def make(m: Machine, arguments: Arguments) -> Value:
        source = arguments.get(0)
        if isinstance(source, NonTensor) or (isinstance(source, Unknown) and not source.is_tensor):
            return source
        result = m.collect(source) if source else Seq([])
        result.kind = kind
        return result

    return make


def _sorted(m: Machine, arguments: Arguments) -> Value:
    result = sequence_maker("list")(m, arguments)
    if isinstance(result, Seq):
        kinds = {type(constant(item)) for item in result.items}
        reverse = constant(arguments.named.get("reverse", FALSE))
        if kinds in ({int}, {str}) and "key" not in arguments.named and reverse is not None:
            result.items.sort(key=constant, reverse=bool(reverse))
        else:
            m.note_guess()
    return result


def _reversed(m: Machine, arguments: Arguments) -> Value:
    result = m.collect(arguments.first())
    result.items.reverse()
    return result


def make_dictionary(m: Machine, arguments: Arguments) -> Dict:
    result = Dict()
    containers.update(m, result, arguments)
    result.is_registry = result.exact and not arguments.all() and registries.is_import_time(m)
    return result


def _next(m: Machine, arguments: Arguments) -> Value:
    source = arguments.first()
    if isinstance(source, (Tensor, NonTensor)):
        return m.unknown("next")
    if isinstance(source, Seq) and source.kind in ("iterator", "generator") and source.items:
        return source.items.pop(0)
    m.note_guess()
    return first_item(m, source) or arguments.get(1) or m.unknown("next")


def _iter(m: Machine, arguments: Arguments) -> Value:
    source = arguments.first()
    is_list = isinstance(source, Seq)
    return Seq(m.collect(source).items, "iterator", exact=False) if is_list else source


def _quantifier(decisive: bool) -> Handler:
    def quantify(m: Machine, arguments: Arguments) -> Value:
        items = m.collect(arguments.first())
        if items.exact and all(isinstance(item, Const) for item in items.items):
            return boolean(any(m.truth(item) == decisive for item in items.items) == decisive)
        return NonTensor(hash((decisive, items.term())))

    return quantify


HANDLERS: dict[str, Handler] = {
    "range": _range,
    "xrange": _range,
    "len": _len,
    "enumerate": _enumerate,
    "zip": zip_items,
    "map": _map,
    "filter": _filter,
    "list": sequence_maker("list"),
    "sorted": _sorted,
    "tuple": sequence_maker("tuple"),
    "set": sequence_maker("set"),
    "frozenset": sequence_maker("set"),
    "reversed": _reversed,
    "dict": make_dictionary,
    "next": _next,
    "iter": _iter,
    "any": _quantifier(True),
    "all": _quantifier(False),
}
