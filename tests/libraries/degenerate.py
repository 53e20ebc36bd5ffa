"""Calls that leave an op nothing to do, which is when torch is tempted to hand back its input."""

from contextlib import suppress
from itertools import chain

import numpy
import torch

from scripts.probe.layer_recipes import LAYERS
from scripts.probe.samples import arguments, tensors_in

REFUSALS = (RuntimeError, TypeError, ValueError, IndexError, AssertionError, ArithmeticError)
DTYPES = (
    *(torch.float64, torch.float16, torch.bfloat16, torch.complex64, torch.bool),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8),
)
NEUTRAL = {
    "p": [0.0, 1.0],
    "n": [0, 1],
    "k": [0, 4],
    "training": [False],
    "dims": [(), (0,)],
    "shifts": [(0,)],
    "pad": [(), (0, 0), (0, 0, 0, 0), (-1, 0)],
    "size": [6],
    "output_size": [6],
    "scale_factor": [1],
    "reduction": ["none"],
    "dim": [(), 0],
}
"""Values that change nothing, by the name of the parameter."""
EXTRA = {
    "einsum": [("ij->ij", [torch.ones(2, 2)]), ("ij->ji", [torch.ones(2, 2)])],
    "new": [(torch.ones(2), torch.ones(2))],
}


def memory(value):
    values = value if isinstance(value, list | tuple) else [value]
    arrays = {each.ctypes.data for each in values if isinstance(each, numpy.ndarray)}
    return ({each.untyped_storage().data_ptr() for each in tensors_in(value)} | arrays) - {0}


def shares_memory(given, result):
    return not memory(given).isdisjoint(memory(result))


def _on_tensors(change, value):
    if isinstance(value, list | tuple):
        return type(value)(_on_tensors(change, each) for each in value)
    return change(value) if torch.is_tensor(value) else value


def _other_tensors(args):
    yield args
    yield _on_tensors(lambda t: t[(slice(1),) * t.dim()].clone(), args)
    yield _on_tensors(lambda t: t.flatten()[0].clone(), args)
    yield _on_tensors(lambda t: t.flatten()[:4].clone(), args)
    for dtype in DTYPES:
        yield _on_tensors(lambda t, d=dtype: t.to(d) if t.is_floating_point() else t, args)


def _other_settings(args):
    yield args
    for position, value in enumerate(args):
        if isinstance(value, bool):
            options = [not value]
        elif isinstance(value, int | float):
            options = [type(value)(each) for each in (0, 1, 6)]
        elif isinstance(value, list | tuple) and tensors_in(value):
            options = [value[:1]]
        elif isinstance(value, tuple):
            options = [(), (0,) * len(value), (1,) * len(value)]
        else:
            options = []
        yield from ([*args[:position], each, *args[position + 1 :]] for each in options)


def degenerate_calls(op):
    """The arguments and the result of each such call that torch accepts."""
    for sample in [*op.samples, *EXTRA.get(op.name, ())]:
        start = arguments(sample)
        calls = [(b, {}) for a in _other_settings(start) for b in _other_tensors(a)]
        for position, name in enumerate(op.params):
            for value in NEUTRAL.get(name, ()):
                is_given = position < len(start)
                args = [*start[:position], value, *start[position + 1 :]] if is_given else start
                calls += [(a, {} if is_given else {name: value}) for a in _other_tensors(args)]
        for args, named in calls:
            with suppress(*REFUSALS):
                yield args, op.call(*args, **named)


def degenerate_layers(name):
    cls = getattr(torch.nn, name)
    for built, given in LAYERS[name]:
        options = chain(_other_settings(arguments(built)), [] if built else [[0.0], [1.0]])
        for settings in options:
            for is_training in (True, False):
                with suppress(*REFUSALS):
                    layer, args = cls(*settings).train(is_training), arguments(given)
                    if not getattr(layer, "inplace", False):
                        yield args, layer(*args)
