"""The parts of the standard library, and of tqdm, through which tensors travel."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Callable
from fnmatch import fnmatchcase

from autofix import limits
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import (
    NONE,
    Arguments,
    Bound,
    Class,
    Const,
    Consumer,
    Dict,
    Instance,
    Kind,
    NonTensor,
    Seq,
    Stream,
    Value,
    constant,
    tuple_of,
)
from autofix.interpreter.builtin_iterables import make_dictionary
from autofix.interpreter.builtins import BUILTINS, end_run
from autofix.interpreter.classes import new_instance, plain_setattr
from autofix.interpreter.loops import endless
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Builtin, Handler
from autofix.libraries.hydra import HYDRA
from autofix.libraries.loaders import LOADERS

_MAY_BACKTRACK = re.compile(r"\)[*+{]|(?:[*+?{][^*+?{]*){4}")


def _first(m: Machine, arguments: Arguments) -> Value:
    return arguments.first()


def _chain(m: Machine, arguments: Arguments) -> Value:
    parts = [m.collect(part) for part in arguments.positional]
    items = [item for part in parts for item in part.items]
    return Seq(items, exact=all(part.exact for part in parts))


def _product(m: Machine, arguments: Arguments) -> Value:
    rows: list[list[Value]] = [[]]
    for iterable in arguments.positional:
        rows = [[*row, item] for row in rows for item in m.collect(iterable).items]
        del rows[limits.PRODUCT_ROWS :]
    return Seq([tuple_of(*row) for row in rows], exact=False)


def _partial(m: Machine, bound: Arguments) -> Value:
    def call(m: Machine, more: Arguments) -> Value:
        joined = Arguments(bound.positional[1:] + more.positional, {**bound.named, **more.named})
        return m.call(bound.first(), joined)

    return Builtin(call, "staticmethod")


def _reduce(m: Machine, arguments: Arguments) -> Value:
    items = arguments.positional[2:] + m.collect(arguments.get(1) or NONE).items
    total = items[0] if items else m.unknown()
    for item in items[1:]:
        total = m.call(arguments.first(), Arguments([total, item]))
    return total


def _namedtuple(m: Machine, arguments: Arguments) -> Value:
    names = arguments.get(1, "field_names") or NONE
    text = constant(names)
    if isinstance(text, str):
        fields = text.replace(",", " ").split()
    else:
        fields = [str(constant(name)) for name in m.collect(names).items]
    return Class(str(constant(arguments.first())), {}, fields=fields, is_tuple=True)


def _deque(m: Machine, arguments: Arguments) -> Value:
    result = m.collect(arguments.positional[0]) if arguments.positional else Seq([])
    limit = constant(arguments.get(1, "maxlen"))
    result.limit = limit if isinstance(limit, int) else None
    result.sampled = constant(arguments.get(1, "maxlen") or NONE, 0) is not None
    return result


def _defaultdict(m: Machine, arguments: Arguments) -> Value:
    result = make_dictionary(m, arguments.rest())
    result.default = arguments.get(0)
    return result


def _namespace(m: Machine, arguments: Arguments) -> Value:
    result = new_instance(m, Class("namespace", {}))
    result.attributes.update(arguments.named)
    return result


def _field(m: Machine, arguments: Arguments) -> Value:
    factory = arguments.named.get("default_factory")
    return (
        m.call(factory, Arguments([])) if factory else arguments.get(-1, "default") or m.unknown()
    )


def _sample(m: Machine, arguments: Arguments) -> Value:
    population = arguments.first()
    if isinstance(population, Seq):
        population.sampled = True
    m.log.effects.append(hash("random"))
    result = m.collect(population)
    result.exact = False
    if all(isinstance(item, (Const, NonTensor)) for item in result.items):
        return NonTensor(m.unique(hash("random")))
    return result


def _choice(m: Machine, arguments: Arguments) -> Value:
    return m.item(arguments.first(), _random_number(m, arguments))


def _shuffle(m: Machine, arguments: Arguments) -> Value:
    return _random_number(m, arguments)


def _random_number(m: Machine, arguments: Arguments) -> Value:
    m.log.effects.append(hash("random"))
    return NonTensor(m.unique(hash("random")), Kind.NUMBER)


def _shallow_copy(m: Machine, arguments: Arguments) -> Value:
    value = arguments.first()
    if isinstance(value, (Seq, Dict)):
        return m.invoke(value, "copy")
    if isinstance(value, Instance):
        copy = new_instance(m, value.cls)
        copy.attributes, copy.state = dict(value.attributes), value.state
        return copy
    return value


def deep_copy(m: Machine, original: Value, of_tensor: Callable[[Tensor], Value]) -> Value:
    copies: dict[int, Value] = {}

    def copied(value: Value, depth: int) -> Value:
        if id(value) in copies:
            return copies[id(value)]
        if not depth:
            m.note_guess()
            return m.unknown("copy")
        copy = value
        if isinstance(value, Tensor):
            copy = of_tensor(value)
        elif isinstance(value, Seq):
            copy = Seq([copied(e, depth - 1) for e in value.items], value.kind, exact=value.exact)
            copy.fields = value.fields
        elif isinstance(value, Dict):
            copy = Dict()
            copy.exact, copy.loaded = value.exact, value.loaded
            for term, (key, member) in value.entries.items():
                copy.entries[term] = key, copied(member, depth - 1)
        elif isinstance(value, Bound):
            copy = Bound(value.function, copied(value.receiver, depth - 1))
        elif isinstance(value, Instance):
            copy = copies[id(value)] = new_instance(m, value.cls)
            for name, member in list(value.attributes.items()):
                copy.attributes[name] = copied(member, depth - 1)
            state = value.state
            copy.state = copied(state, depth) if isinstance(state, Value) else state
        copies[id(value)] = copy
        return copy

    return copied(original, limits.COPY_DEPTH)


def _progress_bar(m: Machine, arguments: Arguments) -> Value:
    iterable = arguments.get(0, "iterable")
    if iterable is None or isinstance(iterable, Unknown):
        return iterable or NonTensor(m.unique(hash("bar")))

    def push(consume: Consumer) -> None:
        m.each(iterable, consume)

    return Stream(push)


def _nothing(m: Machine, arguments: Arguments) -> Value:
    return NonTensor(hash("nothing"))


def _operator(name: str) -> Handler:
    return lambda m, arguments: m.operate(name, arguments.first(), arguments.get(1) or NONE)


def _matcher(match: Callable[[str, str], object]) -> Handler:
    """Model a function that matches patterns, since parameters are often frozen by their names."""

    def matches(m: Machine, arguments: Arguments) -> Value:
        texts = [constant(each) for each in arguments.all()]
        is_short = all(isinstance(each, str) and len(each) < limits.MATCHED_TEXT for each in texts)
        if len(texts) == 2 and is_short and not _MAY_BACKTRACK.search(texts[0] + texts[1]):
            with contextlib.suppress(re.error), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                if not match(*texts):
                    return NONE
                m.chooser.facts[arguments.term()] = True
        return NonTensor(arguments.term())

    return matches


def _spawn(m: Machine, arguments: Arguments) -> Value:
    """Model a thread or a process by running its target at once."""
    target = arguments.named.get("target")
    if target is not None:
        given = m.collect(arguments.named.get("args") or Seq([])).items
        m.note_guess()
        m.call(target, Arguments(given, is_open=True))
    return NonTensor(m.unique(hash("process")))


STDLIB: dict[str, Handler] = {
    "itertools.chain": _chain,
    "itertools.chain.from_iterable": lambda m, a: _chain(m, Arguments(m.collect(a.first()).items)),
    "itertools.count": lambda m, a: m.call(BUILTINS["range"], Arguments([m.unknown()])),
    "itertools.cycle": _first,
    "itertools.islice": _first,
    "itertools.repeat": lambda m, a: endless(m, a.first),
    "itertools.product": _product,
    "itertools.zip_longest": lambda m, a: m.call(BUILTINS["zip"], a),
    "functools.partial": _partial,
    "functools.reduce": _reduce,
    "functools.wraps": lambda m, a: Builtin(_first),
    "contextlib.contextmanager": _first,
    "contextlib.nullcontext": _nothing,
    "contextlib.suppress": _nothing,
    "collections.namedtuple": _namedtuple,
    "collections.deque": _deque,
    "collections.OrderedDict": make_dictionary,
    "collections.defaultdict": _defaultdict,
    "weakref.WeakKeyDictionary": make_dictionary,
    "weakref.WeakValueDictionary": make_dictionary,
    "weakref.ref": lambda m, a: Builtin(lambda m, _: a.first()),
    "weakref.proxy": _first,
    "types.SimpleNamespace": _namespace,
    "types.MethodType": lambda m, a: Bound(a.first(), a.get(1) or NONE),
    "argparse.Namespace": _namespace,
    "dataclasses.field": _field,
    "typing.cast": lambda m, a: a.get(1) or NONE,
    "operator.add": _operator("add"),
    "operator.mul": _operator("mul"),
    "random.sample": _sample,
    "random.choices": _sample,
    "random.choice": _choice,
    "random.shuffle": _shuffle,
    "random.seed": _nothing,
    **{
        f"random.{name}": _random_number
        for name in ("random", "randint", "randrange", "uniform", "gauss")
    },
    **{f"re.{name}": _matcher(getattr(re, name)) for name in ("match", "search", "fullmatch")},
    "fnmatch.fnmatch": _matcher(fnmatchcase),
    "copy.copy": _shallow_copy,
    "copy.deepcopy": lambda m, a: deep_copy(m, a.first(), lambda t: m.library.deep_copy(m, t)),
    "object.__setattr__": plain_setattr,
    "sys.exit": end_run,
    **LOADERS,
    **HYDRA,
    "threading.Thread": _spawn,
    "multiprocessing.Process": _spawn,
    "torch.multiprocessing.Process": _spawn,
    **{f"tqdm.{name}tqdm": _progress_bar for name in ("", "auto.", "notebook.", "autonotebook.")},
    "tqdm.trange": lambda m, a: m.call(BUILTINS["range"], a),
    "tqdm.auto.trange": lambda m, a: m.call(BUILTINS["range"], a),
    "six.moves.range": lambda m, a: m.call(BUILTINS["range"], a),
    "six.moves.zip": lambda m, a: m.call(BUILTINS["zip"], a),
}
