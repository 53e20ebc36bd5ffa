"""Hold what proofs believe about ops, beyond the probed tables, to the real torch."""

import warnings
from itertools import product

import pytest
import torch
from degenerate import degenerate_calls, degenerate_layers, shares_memory

from autofix.libraries import op_traits, tables
from scripts.probe.layer_recipes import LAYERS
from scripts.probe.ops import all_ops, stem
from scripts.probe.samples import IM, X2, M, V, arguments, tensors_in

pytestmark = pytest.mark.filterwarnings("ignore")

with warnings.catch_warnings(action="ignore"), torch.random.fork_rng():
    OPS = {op.name: op for op in all_ops()}
NEW = [op for op in OPS.values() if tables.op(op.name).returns in ("new", "tuple")]


@pytest.fixture(autouse=True)
def keep_generator():
    with torch.random.fork_rng():
        yield


def overloads(name):
    found = [op for op in OPS.values() if stem(op.name) == name]
    assert found, f"{name} is not in the table"
    return found


def reordered(tensor):
    """The same values, with the dimensions in memory in the opposite order."""
    order = list(reversed(range(tensor.dim())))
    return tensor.permute(order).contiguous().permute(order)


def layouts(tensor):
    found = [tensor.clone(), reordered(tensor)]
    if tensor.dim() == 4:
        found.append(tensor.contiguous(memory_format=torch.channels_last))
    return found


def in_each_layout(sample):
    """The arguments, with every tensor among them laid out in every way."""
    options = [layouts(a) if torch.is_tensor(a) else [a] for a in arguments(sample)]
    return product(*options)


def test_only_the_listed_ops_hand_back_their_input():
    found = {
        stem(op.name)
        for op in NEW
        for given, result in degenerate_calls(op)
        if shares_memory(given, result)
    }
    assert found == op_traits.MAY_RETURN_INPUT


def test_only_the_listed_layers_hand_back_their_input():
    new = [name for name in LAYERS if tables.layer(name).returns not in ("same", "view")]
    found = {
        name
        for name in new
        for given, result in degenerate_layers(name)
        if shares_memory(given, result)
    }
    by_op = {name for name in new if tables.layer(name).op in op_traits.MAY_RETURN_INPUT}
    assert found == by_op | op_traits.LAYERS_MAY_RETURN_INPUT


def test_only_the_listed_ops_write_to_an_input():
    def writes(op, args, **named):
        before = [each.clone() for each in tensors_in(args)]
        op.call(*args, **named)
        return not all(map(torch.equal, before, tensors_in(args)))

    calls = [(op, arguments(each), {}) for op in NEW for each in op.samples]
    calls += [
        (OPS["embedding"], arguments((IM, M)), {"max_norm": 0.1}),
        (OPS["embedding_bag"], arguments((IM, M)), {"max_norm": 0.1}),
        (OPS["instance_norm"], arguments((X2, V, V)), {}),
    ]
    found = {stem(op.name) for op, args, named in calls if writes(op, args, **named)}
    assert found == op_traits.MAY_WRITE_INPUT


@pytest.mark.parametrize("name", sorted(op_traits.KEEPS_ORDER))
def test_the_view_of_a_contiguous_tensor_is_contiguous(name):
    for op in overloads(name):
        assert all(op.call(*arguments(sample)).is_contiguous() for sample in op.samples)


@pytest.mark.parametrize("name", sorted(op_traits.KEEPS_STRIDES))
def test_the_result_is_laid_out_as_the_first_operand(name):
    for op in overloads(name):
        for args in (each for sample in op.samples for each in in_each_layout(sample)):
            if torch.is_tensor(args[0]):
                assert op.call(*args).stride() == args[0].stride()


@pytest.mark.parametrize("name", sorted(op_traits.KEEPS_DTYPE_UNDER_AUTOCAST))
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_autocast_leaves_the_dtype_alone(name, dtype):
    for op in overloads(name):
        for sample in op.samples:
            args = [
                a.to(dtype) if torch.is_tensor(a) and a.is_floating_point() else a
                for a in arguments(sample)
            ]
            with torch.autocast("cpu"):
                assert op.call(*args).dtype == dtype


def calls_of(name, dtype):
    """Of an op or a layer, each with its arguments in that dtype."""
    if name in LAYERS:
        layer = getattr(torch.nn, name)
        calls = [(layer(*arguments(built)), given) for built, given in LAYERS[name]]
    else:
        calls = [(op.call, sample) for op in overloads(name) for sample in op.samples]
    for call, sample in calls:
        yield (
            call,
            [
                a.to(dtype) if torch.is_tensor(a) and a.is_floating_point() else a
                for a in arguments(sample)
            ],
        )


@pytest.mark.parametrize("name", sorted(op_traits.KEEPS_DTYPE))
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_the_result_has_the_dtype_of_the_input_under_autocast(name, dtype):
    with torch.autocast("cpu"):
        assert {call(*args).dtype for call, args in calls_of(name, dtype)} == {dtype}


@pytest.mark.parametrize("name", sorted(op_traits.KEEPS_DTYPE))
def test_a_wider_input_is_never_narrowed(name):
    for call, args in calls_of(name, torch.float64):
        try:
            assert call(*args).dtype == torch.float64
        except RuntimeError:
            assert list(call.parameters()), "only weights may refuse it"


@pytest.mark.parametrize("name", sorted(op_traits.OPS_OF_ONE_DTYPE | op_traits.LAYERS_OF_ONE_DTYPE))
def test_two_dtypes_are_refused(name):
    for call, (first, *rest) in calls_of(name, torch.float32):
        with pytest.raises(RuntimeError):
            call(first.double(), *rest)
        with torch.autocast("cpu"):
            assert name not in LAYERS or call(first, *rest).dtype == torch.bfloat16


def test_autocast_has_no_rule_for_them_on_a_gpu_either():
    ruled = {
        name.removeprefix("aten::").partition(".")[0]
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA")
    }
    assert {"exp", "pow", "linear"} <= ruled
    assert ruled.isdisjoint({*op_traits.KEEPS_DTYPE_UNDER_AUTOCAST, *op_traits.KEEPS_DTYPE})
    assert "batch_norm" not in ruled


@pytest.mark.parametrize("name", sorted(op_traits.TAKES_FIRST_DTYPE))
def test_a_wider_operand_does_not_promote_the_result(name):
    def dtype_of(call, sample):
        first, *rest = arguments(sample)
        wide = [a.double() if torch.is_tensor(a) and a.is_floating_point() else a for a in rest]
        try:
            return call(first, *wide).dtype
        except RuntimeError:
            return None

    for op in overloads(name):
        for sample in op.samples:
            assert dtype_of(op.call, sample) == dtype_of(OPS[f"{name}_"].call, sample)
