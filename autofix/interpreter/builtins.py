"""Python's built-in functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autofix import limits
from autofix.domain.cuts import CutKind
from autofix.domain.tensors import Tensor, Unknown, fresh, join
from autofix.domain.values import (
    FALSE,
    NO_HINT,
    NONE,
    TRUE,
    Arguments,
    Class,
    Const,
    Consumer,
    Dict,
    External,
    Instance,
    Kind,
    Length,
    Namespace,
    NonTensor,
    Seq,
    Slice,
    Stream,
    Super,
    Value,
    constant,
    likely,
    tuple_of,
)
from autofix.index.project import module_path
from autofix.interpreter import configured, containers, defaults, dotted_names, registries, texts
from autofix.interpreter.classes import has_attribute, member_of, shown
from autofix.interpreter.conditions import boolean, note_pick, note_round
from autofix.interpreter.loops import first_item, iteration_index, next_index, resolve
from autofix.interpreter.machine import Machine, RunEndedError
from autofix.interpreter.native import Builtin, Handler
from autofix.interpreter.visibility import visible_term

_CONTAINERS = ("Dict", "Tuple", "Mapping", "Sequence", "Iterable", "SparseTensor", "MetaTensor")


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


def _sum(m: Machine, arguments: Arguments) -> Value:
    total, node = arguments.get(1, "start") or Const(0), m.node
    items = m.collect(arguments.first())
    m.node = node
    for item in items.items:
        total = m.operate("add", total, item)
    return (
        NonTensor(total.term(), Kind.NUMBER)
        if isinstance(total, Const) and not items.exact
        else total
    )


def _extreme(pick: Callable[[list[Any]], Any]) -> Handler:
    def extreme(m: Machine, arguments: Arguments) -> Value:
        given = arguments.positional
        options = given if len(given) > 1 else m.collect(arguments.first()).items
        tensors = [each for each in options if isinstance(each, Tensor) and each.node]
        if tensors:
            # Any of them may be the one, so the result depends on them all.
            term = hash((pick.__name__, *[each.term() for each in options]))
            edges = [(each.node, hash((term, n))) for n, each in enumerate(tensors)]
            node = join(edges, m.here()) if m.autograd.grad_enabled else None
            chosen = fresh(term, node, tensors[0].dtype)
            chosen.may_be_number = len(tensors) < len(options)
            return chosen
        if any(isinstance(each, Tensor) for each in options):
            m.note_guess()
        numbers = [None if "key" in arguments.named else likely(each) for each in options]
        best = (
            pick(numbers) if options and all(type(n) in (int, float) for n in numbers) else NO_HINT
        )
        if len(given) > 1 and best is not NO_HINT and all(isinstance(v, Const) for v in given):
            return Const(best)
        return NonTensor(hash((pick.__name__, arguments.term())), Kind.NUMBER, best)

    return extreme


def _converter(convert: Callable[[Any], Any], kind: Kind) -> Handler:
    def converted(m: Machine, arguments: Arguments) -> Value:
        value = shown(m, arguments.first()) if convert is str else arguments.first()
        if convert is abs and isinstance(value, Tensor):
            return m.library.operate(m, "abs", [value])
        try:
            hint = NO_HINT if likely(value) is None else convert(likely(value))
        except (TypeError, ValueError, OverflowError):
            hint = NO_HINT
        if isinstance(value, Const) and hint is not NO_HINT and len(arguments.all()) == 1:
            return Const(hint)
        if convert is str and hint is NO_HINT:
            return texts.file_at(m, hash(("str", arguments.term())), value)
        result = NonTensor(hash((convert.__name__, arguments.term())), kind, hint)
        result.setting = None if hint is NO_HINT else getattr(value, "setting", None)
        return m.autograd.cuts.cut(CutKind.NUMBER, result, value) if convert is float else result

    return converted


def _isinstance(m: Machine, arguments: Arguments) -> Value:
    value, wanted = arguments.first(), arguments.get(1) or NONE
    options = wanted.items if isinstance(wanted, Seq) else [wanted]
    answers = [_is_a(m, value, option) for option in options]
    if any(answers) or None not in answers:
        return boolean(any(answers))
    names = [_TYPE_NAMES.get(id(option)) or option.term() for option in options]
    is_container = any(name in ("list", "tuple", "dict") for name in names)
    if m.frame.source.is_installed:  # what a package tests for is mostly its rarer input
        is_container |= all(getattr(each, "name", "").endswith(_CONTAINERS) for each in options)
    return NonTensor(hash((value.term(), *names)), hint=False if is_container else NO_HINT)


def _is_a(m: Machine, value: Value, wanted: Value) -> bool | None:
    name = _TYPE_NAMES.get(id(wanted))
    if wanted is BUILTINS["type"] and not isinstance(value, (Unknown, External, Builtin)):
        return isinstance(value, Class)
    if isinstance(value, Tensor):
        return m.library.is_instance(value, wanted)
    if isinstance(value, NonTensor):
        is_plain_type = name is not None or isinstance(wanted, External)
        hint = likely(value)
        if name and hint is not None:
            return type(hint).__name__ == name
        return None if is_plain_type else False
    if isinstance(value, Instance):
        if isinstance(wanted, Class):
            return value.cls.inherits(wanted)
        if name == "dict" and any(each.name == name for each in value.cls.mro):
            return True
        return None if value.is_open or isinstance(wanted, Unknown) else False
    if isinstance(wanted, Class) and wanted.name.endswith("Mapping"):
        return isinstance(value, Dict)
    if isinstance(wanted, External) and wanted.name.startswith(("collections", "typing")):
        if wanted.name.endswith("Callable"):
            return not isinstance(value, (Const, Seq, Dict))
        if wanted.name.endswith("Hashable"):
            return not isinstance(value, (Seq, Dict))
        return isinstance(value, Dict if "Map" in wanted.name or "Dict" in wanted.name else Seq)
    if isinstance(wanted, (External, Builtin)) and name is None and configured.is_loaded(value):
        return "List" not in wanted.name  # a library's own kind of mapping
    if isinstance(value, Const):
        return any(base.__name__ == name for base in type(value.value).__mro__)
    return name == (value.kind if isinstance(value, Seq) else "dict" * isinstance(value, Dict))


def _issubclass(m: Machine, arguments: Arguments) -> Value:
    cls, wanted = arguments.first(), arguments.get(1) or NONE
    options = wanted.items if isinstance(wanted, Seq) else [wanted]
    known = [each for each in options if isinstance(each, Class)]
    if isinstance(cls, Class) and any(map(cls.inherits, known)):
        return TRUE
    is_decided = isinstance(cls, Class) and not cls.is_open and len(known) == len(options)
    return FALSE if is_decided else _plain(m, arguments)


def _type(m: Machine, arguments: Arguments) -> Value:
    value = arguments.first()
    if isinstance(value, Instance):
        return value.cls
    # What was a tensor here in an earlier round is one again, though the run has yet to see it.
    place = m.frame, m.node
    if isinstance(value, Tensor) and (value.is_tensor or place in m.chooser.tensor_types):
        m.chooser.tensor_types.add(place)
        return m.library.imported(m, "torch.Tensor")
    name = value.kind if isinstance(value, Seq) else type(constant(value)).__name__
    found = BUILTINS.get("dict" if isinstance(value, Dict) else name)
    return found or Unknown(hash(("type", value.term())))


def _lacks(m: Machine, cls: Class, name: str) -> bool:
    is_plain = name.isidentifier() and not name.startswith("__")
    return is_plain and not cls.is_open and member_of(m, cls, name) is None


def _hasattr(m: Machine, arguments: Arguments) -> Value:
    owner, name = arguments.first(), constant(arguments.get(1))
    if isinstance(owner, Instance) and isinstance(name, str):
        if has_attribute(m, owner, name):
            return TRUE
        if not owner.is_open:
            return FALSE
    if m.frame.source.is_installed and isinstance(owner, External) and owner.name[:5] == "torch":
        return TRUE  # it asks whether torch is new enough
    if isinstance(owner, Dict) and owner.loaded is not None and isinstance(name, str):
        return configured.presence(owner, Const(name))
    if isinstance(owner, Tensor) and isinstance(name, str) and m.library.surely_has(owner, name):
        return TRUE
    return NonTensor(hash(("hasattr", arguments.term())))


def _callable(m: Machine, arguments: Arguments) -> Value:
    value = arguments.first()
    if isinstance(value, (Unknown, External)) or getattr(value, "is_open", False):
        return _plain(m, arguments)
    if isinstance(value, Instance):
        return boolean(member_of(m, value.cls, "__call__") is not None)
    return boolean(not isinstance(value, (Const, Seq, Dict, NonTensor, Tensor)))


def _attribute_name(m: Machine, name: Value) -> str:
    known = m.chooser.constants.get(name.term(), likely(name))
    return known if isinstance(known, str) else f"<{name.term()}>"


def _getattr(m: Machine, arguments: Arguments) -> Value:
    owner, name = arguments.first(), _attribute_name(m, arguments.get(1) or NONE)
    default = arguments.get(2)
    if isinstance(owner, Namespace):
        return containers.member_by_option(m, owner, arguments.get(1) or NONE)
    if default and isinstance(owner, Instance) and not has_attribute(m, owner, name):
        return default
    if default and isinstance(owner, Class) and _lacks(m, owner, name):
        return default
    if default and isinstance(owner, Dict) and owner.loaded is not None:
        return m.invoke(owner, "get", Const(name), default)
    return note_pick(m, arguments.get(1) or NONE, m.attribute(owner, name))


def _vars(m: Machine, arguments: Arguments) -> Value:
    owner = arguments.first()
    if isinstance(owner, (Instance, Namespace)):
        return m.attribute(owner, "__dict__")
    is_plain = isinstance(owner, NonTensor)
    return (is_plain and defaults.parsed_options(m, owner)) or m.unknown("vars")


def _open(m: Machine, arguments: Arguments) -> Value:
    return texts.file_at(m, hash(("open", arguments.term())), arguments.get(0, "file") or NONE)


def _globals(m: Machine, arguments: Arguments) -> Value:
    frame = m.frame
    while frame.enclosing is not None:
        frame = frame.enclosing
    m.note_guess()
    return Namespace(module_path(frame.source.path), frame)


def _setattr(m: Machine, arguments: Arguments) -> Value:
    name = _attribute_name(m, arguments.get(1) or NONE)
    value = arguments.get(2) or NONE
    if not name.isidentifier() and isinstance(value, Tensor):
        m.note_guess()  # Any attribute may now hold the tensor.
    m.set_attribute(arguments.first(), name, value)
    return NONE


def _super(m: Machine, arguments: Arguments) -> Value:
    frame = m.frame.host
    cls = arguments.get(0) or (frame.function and frame.function.owner)
    receiver = arguments.get(1) or next(iter(frame.variables.values()), None)
    return Super(cls, receiver) if isinstance(cls, Class) and receiver else m.unknown("super")


def _print(m: Machine, arguments: Arguments) -> Value:
    values = [shown(m, each) for each in arguments.all()]
    if m.log.is_observed:
        m.log.effects.append(visible_term(m, values))
    return NONE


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


def _slice(m: Machine, arguments: Arguments) -> Value:
    given = arguments.positional
    start, stop, step = [NONE, *given, NONE] if len(given) == 1 else [*given, NONE, NONE, NONE][:3]
    return Slice((start, stop, step))


def _plain(m: Machine, arguments: Arguments) -> Value:
    return NonTensor(hash(("builtin", arguments.term())))


def end_run(m: Machine, arguments: Arguments) -> Value:
    raise RunEndedError


_HANDLERS: dict[str, Handler] = {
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
    "sum": _sum,
    "max": _extreme(max),
    "min": _extreme(min),
    "int": _converter(int, Kind.NUMBER),
    "float": _converter(float, Kind.NUMBER),
    "round": _converter(round, Kind.NUMBER),
    "abs": _converter(abs, Kind.NUMBER),
    "str": _converter(str, Kind.OTHER),
    "bool": lambda m, arguments: boolean(m.truth(arguments.first())),
    "isinstance": _isinstance,
    "type": _type,
    "hasattr": _hasattr,
    "callable": _callable,
    "getattr": _getattr,
    "setattr": _setattr,
    "globals": _globals,
    "slice": _slice,
    "vars": _vars,
    "eval": dotted_names.evaluate_name,
    "open": _open,
    "super": _super,
    "print": _print,
    "next": _next,
    "iter": _iter,
    "any": _quantifier(True),
    "all": _quantifier(False),
    "exit": end_run,
    "quit": end_run,
    "issubclass": _issubclass,
    **dict.fromkeys(("divmod", "format", "id", "input", "pow", "repr"), _plain),
}
BUILTINS: dict[str, Value] = {
    name: Builtin(handler, "staticmethod", name) for name, handler in _HANDLERS.items()
}
_TYPE_NAMES = {
    id(BUILTINS[name]): name
    for name in ("list", "tuple", "set", "dict", "int", "float", "str", "bool")
}
