"""Lists, tuples, dictionaries and strings: their items and methods."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable

from autofix import limits
from autofix.domain.storage import Role
from autofix.domain.tensors import UNSEEN_DTYPE, Tensor, Unknown, fresh, join, measured
from autofix.domain.trace import Holder
from autofix.domain.values import (
    NO_HINT,
    NONE,
    Arguments,
    Class,
    Const,
    Dict,
    External,
    Function,
    Instance,
    Kind,
    Namespace,
    NonTensor,
    Seq,
    Slice,
    Value,
    constant,
    likely,
    tuple_of,
)
from autofix.interpreter import configured, registries, texts
from autofix.interpreter.computed_names import choose_global
from autofix.interpreter.conditions import choose_candidate, note_pick, take_default
from autofix.interpreter.machine import Machine
from autofix.interpreter.texts import likely_value

_WIDE_FIELD = re.compile(r"\d{4}|:[^}]*\{|%\W*\*")


def item(m: Machine, owner: Value, key: Value) -> Value:
    if isinstance(owner, (Seq, Dict, Instance)):
        m.budget.positions.add(key)
    if isinstance(owner, Seq):
        return _sequence_item(m, owner, key)
    if isinstance(owner, Tensor):
        return m.library.item(m, owner, key)
    if isinstance(owner, Dict):
        return _dictionary_item(m, owner, key)
    if isinstance(owner, Instance):
        return m.invoke(owner, "__getitem__", key)
    if isinstance(owner, (Class, External)):
        return owner
    if isinstance(owner, Namespace):  # as `globals()` and a module's `__dict__` give it
        return member_by_option(m, owner, key)
    identity = hash((owner.term(), key.term()))
    if isinstance(owner, NonTensor):
        if (shared := m.autograd.arrays.get(owner)) is not None and indexes_scalar(m, shared, key):
            return m.autograd.cuts.carry(NonTensor(shared.term(), Kind.NUMBER), owner)
        member = NonTensor(identity, owner.kind)
        if isinstance(owner.shape_of, Tensor):
            measured(member, owner.shape_of, constant(key))
        return m.autograd.cuts.carry(member, owner)
    return NonTensor(identity) if isinstance(constant(owner), str) else Unknown(identity)


def indexes_scalar(m: Machine, tensor: Tensor, key: Value) -> bool:
    """Note `x[0]` on a tensor with no dimension.

    If that rank is a guess, it must be `x.data[0]`.
    """
    extent = tensor.extent
    if extent is None or extent.rank or type(constant(key)) is not int or constant(key):
        return False
    if isinstance(m.node, ast.Subscript) and (extent.is_sure or _is_data(m.node.value)):
        m.journal.indexed_scalars.append(m.here())
        return True
    return False


def _is_data(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Attribute(inner, "cpu" | "numpy"), []):
            return _is_data(inner)
    return getattr(node, "attr", "") == "data"


def member_by_option(m: Machine, space: Namespace, key: Value) -> Value:
    """Look up a global whose name may be an option: then it is any that the run is to reach."""
    name = m.chooser.constants.get(key.term(), constant(key))
    if not isinstance(key, Const) and not m.frame.source.is_model:
        m.note_guess()
        words = [*sorted(m.chooser.wanted_names), likely_value(m, key)]
        found = [each for each in words if isinstance(each, str) and m.global_value(space, each)]
        name = choose_global(m, key, found) if found else name
    if isinstance(name, str):
        return note_pick(m, key, m.attribute(space, name))
    return Unknown(hash((space.module, key.term())))


def _position(m: Machine, sequence: Seq, key: Value) -> int | None:
    length, index = len(sequence.items), likely(key)
    if isinstance(index, int):
        if -length <= index < length:
            return index
        return None
    if not length:
        return None
    m.note_guess()
    # One unknown index picks matching members of parallel lists; two pick different ones.
    positions, picks, update = m.chooser.positions, m.chooser.picks, len(m.autograd.backwards)
    if key.term() not in positions:
        positions[key.term()] = picks[update]
        picks[update] += 1
    return positions[key.term()] % length


def _bounds(key: Slice) -> slice | None:
    bounds = [likely(bound, "") for bound in key.bounds]
    is_known = all(bound is None or isinstance(bound, int) for bound in bounds)
    return slice(*bounds) if is_known and bounds[2] != 0 else None


def _sequence_item(m: Machine, sequence: Seq, key: Value) -> Value:
    if isinstance(key, Slice):
        bounds = _bounds(key)
        items = sequence.items[bounds or slice(None)]
        return Seq(items, sequence.kind, exact=sequence.exact and bounds is not None)
    position = _position(m, sequence, key)
    if likely(key) is None:
        sequence.sampled = True
        nodes = [
            each.node for each in sequence.items if isinstance(each, Tensor) and each.is_tensor
        ]
        if not sequence.exact and len(nodes) == len(sequence.items) > 1:
            # Any member may be drawn, so the result depends on them all.
            term = hash((sequence.term(), key.term()))
            node = join([(node, term + n) for n, node in enumerate(nodes)], m.here())
            return fresh(term, node, UNSEEN_DTYPE)
    if position is None:
        return Unknown(hash((sequence.term(), key.term())))
    return sequence.items[position]


def _entry(m: Machine, dictionary: Dict, key: Value) -> Value | None:
    if found := dictionary.entries.get(key.term()):
        return found[1]
    registries.complete(m, dictionary, key)
    is_option = isinstance(key, (NonTensor, Unknown))
    is_free = is_option and not registries.fills_any_slot(m, dictionary)
    if is_free:
        _offer_candidates(m, dictionary, key)
    chosen = m.chooser.constants.get(key.term(), likely(key, NO_HINT))
    if found := dictionary.entries.get(Const(chosen).term()):
        return note_pick(m, key, found[1])
    if is_option:
        m.note_guess()
    if not is_free:
        return None
    if m.packages.are_read and m.frame.source.is_model:
        return None  # no run would try a package's other candidates
    first = next(iter(dictionary.members()), None)
    is_parameter = isinstance(first, Tensor) and first.storage.role is Role.PARAMETER
    return first if is_parameter or isinstance(first, (Class, Function, Instance)) else None


def _candidate_name(value: Value) -> str:
    match value:
        case Class():
            return value.name
        case Instance():
            return value.cls.name
        case Function():
            return getattr(value.node, "name", "lambda")
        case Namespace():
            return value.module.rpartition("/")[2]
    return ""


def _offer_candidates(m: Machine, dictionary: Dict, key: Value) -> None:
    """Let a plan choose the key of a dictionary of classes or functions, as it would an option."""
    if not m.frame.source.is_model:
        names = {word: _candidate_name(value) for word, value in dictionary.named().items()}
        if candidates := {word: name for word, name in names.items() if name}:
            choose_candidate(m, key, candidates)


def _dictionary_item(m: Machine, dictionary: Dict, key: Value) -> Value:
    if not isinstance(key, Const) and not registries.fills_any_slot(m, dictionary):
        take_default(m, key)
    found = _entry(m, dictionary, key)
    if found is None and dictionary.loaded is not None:
        return configured.absent(dictionary, key)
    if found is None and dictionary.default is not None:
        found = m.call(dictionary.default, Arguments([]))
        dictionary.entries[key.term()] = key, found
    return found or Unknown(hash((dictionary.term(), key.term())))


def set_item(m: Machine, owner: Value, key: Value, value: Value) -> None:
    if isinstance(owner, (Seq, Dict, Instance)):
        m.budget.positions.add(key)
    if isinstance(owner, Tensor):
        m.library.set_item(m, owner, key, value)
    elif isinstance(owner, Instance):
        m.invoke(owner, "__setitem__", key, value)
    elif isinstance(owner, Dict):
        m.note_store(Holder.ITEM, owner, value)
        owner.entries[key.term()] = key, value
        owner.exact &= isinstance(key, Const)
        _write_through(owner)
    elif isinstance(owner, Seq):
        m.note_store(Holder.ITEM, owner, value)
        if isinstance(key, Slice):
            replacement = m.collect(value).items
            bounds = _bounds(key) or slice(None)
            owner.items[bounds.start : bounds.stop] = replacement
        elif likely(key) is None and not owner.exact:
            # It replaces one member of many, so the others stay. A cut loop reads the first two.
            owner.items.insert(1, value)
        elif (position := _position(m, owner, key)) is not None:
            owner.items[position] = value
    else:
        m.note_guess()
        m.log.effects.append(hash((owner.term(), key.term(), value.term())))


def delete_item(m: Machine, owner: Value, key: Value) -> None:
    if isinstance(owner, Dict):
        owner.entries.pop(key.term(), None)
    elif isinstance(owner, Seq) and isinstance(key, Slice):
        del owner.items[_bounds(key) or slice(None)]
    elif isinstance(owner, Seq) and (position := _position(m, owner, key)) is not None:
        del owner.items[position]


def add(m: Machine, sequence: Seq, value: Value, position: int | None = None) -> None:
    m.note_store(Holder.APPENDED, sequence, value)
    m.note_growth(sequence, value)
    if len(sequence.items) < limits.LIST_LENGTH:
        sequence.items.insert(len(sequence.items) if position is None else position, value)
    else:
        m.note_guess()
    if sequence.limit is not None:
        del sequence.items[: max(0, len(sequence.items) - sequence.limit)]
    sequence.exact &= not m.nesting.cut_loops and len(sequence.items) < limits.LIST_LENGTH


def extend(m: Machine, sequence: Seq, iterable: Value) -> None:
    node, more = m.node, m.collect(iterable)
    m.node = node
    for value in more.items:
        add(m, sequence, value)
    sequence.exact &= more.exact


def sequence_method(m: Machine, sequence: Seq, name: str, arguments: Arguments) -> Value:
    first = arguments.first()
    match name:
        case "append" | "add" | "put":
            add(m, sequence, first)
        case "appendleft":
            add(m, sequence, first, 0)
        case "insert":
            position = likely(first)
            add(m, sequence, arguments.get(1) or NONE, position if type(position) is int else 0)
        case "extend" | "update":
            extend(m, sequence, first)
        case "clear":
            sequence.items.clear()
        case "reverse":
            sequence.items.reverse()
        case "copy":
            return Seq(list(sequence.items), sequence.kind, exact=sequence.exact)
        case "pop" | "popleft":
            key = arguments.get(0) or Const(-1 if name == "pop" else 0)
            position = _position(m, sequence, key)
            return m.unknown() if position is None else sequence.items.pop(position)
        case "_asdict":
            return Dict.of(dict(zip(sequence.fields, sequence.items, strict=False)))
        case "_replace":
            pairs = zip(sequence.fields, sequence.items, strict=False)
            replaced = tuple_of(*[arguments.named.get(field, old) for field, old in pairs])
            replaced.fields = sequence.fields
            return replaced
        case _:
            m.note_guess()
            return NonTensor(hash((sequence.term(), name, arguments.term())))
    return NONE


def update(m: Machine, dictionary: Dict, arguments: Arguments) -> None:
    source = arguments.get(0)
    if isinstance(source, Dict):
        dictionary.entries.update(source.entries)
        dictionary.exact &= source.exact
        dictionary.loaded = dictionary.loaded or source.loaded
    elif isinstance(source, (Tensor, NonTensor, Instance)):
        dictionary.exact = False
        if not (dictionary.entries or isinstance(source, Instance)):
            # One entry stands for those out of sight, or a loop over them would never run.
            key = NonTensor(hash(("key", source.term())))
            dictionary.entries[key.term()] = key, m.item(source, key)
    elif source is not None:
        for pair in m.collect(source).items:
            if isinstance(pair, Seq) and len(pair.items) == 2:
                dictionary.entries[pair.items[0].term()] = pair.items[0], pair.items[1]
    dictionary.entries.update(Dict.of(arguments.named).entries)
    dictionary.exact &= not arguments.is_open
    _write_through(dictionary)


def _write_through(dictionary: Dict) -> None:
    if dictionary.mirrors is not None:
        dictionary.mirrors.attributes.update(dictionary.named())


def dictionary_method(m: Machine, dictionary: Dict, name: str, arguments: Arguments) -> Value:
    key, entries = arguments.first(), dictionary.entries
    match name:
        case "keys":
            return Seq([key for key, _ in entries.values()], exact=dictionary.exact)
        case "values":
            return Seq(dictionary.members(), exact=dictionary.exact)
        case "items":
            return Seq([tuple_of(*entry) for entry in entries.values()], exact=dictionary.exact)
        case "get" | "pop" | "setdefault":
            default = arguments.get(1, "default") or NONE
            if dictionary.loaded is not None:
                default = configured.absent(dictionary, key, default)
            found = _entry(m, dictionary, key) or default
            if name == "pop":
                entries.pop(key.term(), None)
            elif name == "setdefault":
                entries[key.term()] = key, found
            return found
        case "update":
            update(m, dictionary, arguments)
        case "clear":
            entries.clear()
        case "copy":
            copy = Dict(dict(entries))
            copy.exact, copy.loaded = dictionary.exact, dictionary.loaded
            return copy
        case _:
            m.note_guess()
            return m.unknown()
    return NONE


def can_fold_text(*parts: object, is_format: bool = False) -> bool:
    """Whether computing with these constants stays small. A format can ask for any width."""
    if any(isinstance(each, (str, bytes)) and len(each) > limits.FOLDED_TEXT for each in parts):
        return False
    return not (is_format and _WIDE_FIELD.search(str(parts[0])))


def constant_method(m: Machine, owner: Const, name: str, arguments: Arguments) -> Value:
    if not hasattr(owner.value, name):
        m.fault(f"{type(owner.value).__name__} has no {name}")
        return m.unknown()
    values = arguments.positional
    if name in ("startswith", "endswith") and isinstance(options := arguments.first(), Seq):
        answers = [constant(m.invoke(owner, name, each)) for each in options.items]
        if True in answers or (options.exact and None not in answers):
            return Const(True in answers)
    if name == "join" and isinstance(parts := arguments.first(), Seq) and parts.exact:
        words = [constant(each) for each in parts.items]
        is_text = all(isinstance(each, str) for each in (owner.value, *words))
        if is_text and can_fold_text(owner.value, *words):
            return Const(owner.value.join(words))
    is_plain = not arguments.named and all(type(v) is Const for v in values)
    given = map(constant, values)
    if (
        name in texts.TEXT_METHODS
        and is_plain
        and can_fold_text(owner.value, *given, is_format=name == "format")
    ):
        method: Callable[..., object] = getattr(owner.value, name)
        try:
            result = method(*[constant(value) for value in values])
        except (TypeError, ValueError, LookupError, AttributeError):
            return NonTensor(hash((owner.term(), name)))
        if isinstance(result, (list, tuple)):
            return Seq([Const(part) for part in result], type(result).__name__)
        return Const(result)
    identity, first = hash((owner.term(), name, arguments.term())), arguments.first()
    if isinstance(owner.value, str) and name == "format":
        return texts.filled(m, identity, owner.value, values)
    if isinstance(owner.value, str) and name == "join" and isinstance(first, Seq) and first.items:
        return texts.joined(m, identity, first.items, owner.value)
    return NonTensor(identity)
