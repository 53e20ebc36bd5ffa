"""Hold the shipped tables of ops and layers to the real torch."""

import inspect
import json
import re
from functools import partial

import pytest
import torch
from torch import nn

from scripts.probe import layers, observe, ops, samples, tables
from scripts.probe.layer_recipes import LAYERS as LAYER_CASES

OPS = json.loads((tables.FOLDER / "ops.json").read_text())
LAYERS = json.loads((tables.FOLDER / "layers.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def keep_generator():
    with torch.random.fork_rng():
        yield


def test_the_tables_are_what_the_probe_generates():
    for name, text in tables.generate().items():
        shipped = (tables.FOLDER / name).read_text()
        assert shipped.splitlines() == text.splitlines(), "run: python -m scripts.probe"


def test_every_layer_is_covered():
    abstract = {"Module", "RNNBase", "RNNCellBase"}
    containers = {"Container", "DataParallel", "Sequential", "ModuleDict", "ModuleList"}
    containers |= {"ParameterDict", "ParameterList"}
    classes = {n for n, c in inspect.getmembers(nn, inspect.isclass) if issubclass(c, nn.Module)}
    assert set(LAYERS) == classes - abstract - containers


def test_torch_accepts_the_parameter_names():
    rejected = set()
    for op in ops.all_ops():
        sample = max(op.samples, key=len)
        args = samples.arguments(sample)
        named = dict(zip(OPS[op.name]["params"][1:], args[1:], strict=False))
        try:
            op.call(*args[:1], **named)
        except TypeError:
            rejected.add(op.name)
    # Two take their operands by position only, and the sample gives `to` a dtype first.
    assert rejected == {"div.scalar_numerator", "einsum", "to"}


# The probe reads saved-tensor hooks. These checks use none: they ask torch's own version check.


def forward(run):
    outputs = samples.tensors_in(run())
    real = [t.real if t.is_complex() else t for t in outputs if t.requires_grad]
    return outputs, sum(t.sum() for t in real)


def fails(loss, leaves, message):
    try:
        torch.autograd.grad(loss, leaves, allow_unused=True)
    except RuntimeError as error:
        if not re.search(message, str(error)):
            raise
        return True
    return False


def disagreements(entry, param, setup, outputs):
    """Bump each tensor in turn between forward and backward, and compare with the entry."""
    always = set(entry["saves"][param])
    ever = always | set(entry.get("may_save", {}).get(param, []))

    def start():
        run, leaves, named = setup()
        results, loss = forward(run)
        if entry.get("returns") == "written":
            del named[entry["params"][0]]
        return loss, leaves, named | {n: [t] for n, t in zip(outputs, results, strict=False)}

    loss, leaves, named = start()
    # A sample may leave an optional tensor out, or give a number in its place.
    always -= {name for name, members in named.items() if not members}
    torch.autograd.grad(loss, leaves, allow_unused=True)
    freed = fails(loss, leaves, "a second time")
    if (always and not freed) or (freed and not ever):
        yield f"{param}: a second backward"
    for name, members in named.items():
        for index in range(len(members)):
            loss, leaves, fresh = start()
            torch.autograd.graph.increment_version(fresh[name][index])
            # Attention saves chunks of its weight, for which torch words the error differently.
            raised = fails(loss, leaves, "modified (by an inplace operation|inplace)")
            if (name in always and not raised) or (raised and name not in ever):
                yield f"{param}: {name}"


def test_ops_save_what_the_table_says():
    def setup(op, sample, param, index):
        args = samples.arguments(sample)
        named = ops.operands(op, args, param, index)
        return partial(op.call, *args), [observe.track(named[param][0])], named

    wrong = [
        f"{op.name} {problem}"
        for op in ops.all_ops()
        for sample in op.samples
        for param, index in ops.choices(op, sample)
        if param in OPS[op.name].get("saves", {})
        for problem in disagreements(
            OPS[op.name], param, partial(setup, op, sample, param, index), ("result", "result1")
        )
    ]
    assert wrong == []


def test_layers_save_what_the_table_says():
    def setup(name, case, param):
        layer, args = layers.make(name, case), samples.arguments(case[1])
        return partial(layer, *args), *layers.prepare(layer, args, param)

    wrong = [
        f"{name} {problem}"
        for name, entry in LAYERS.items()
        for case in LAYER_CASES[name]
        for param in entry["saves"]
        if setup(name, case, param)[1]
        for problem in disagreements(entry, param, partial(setup, name, case, param), ("result",))
    ]
    assert wrong == []


def test_inplace_layers_have_an_inplace_op():
    flagged = {name for name, entry in LAYERS.items() if "inplace" in entry["init"]}
    ignoring = {name for name in flagged if "op" not in LAYERS[name]}
    assert ignoring == {"AlphaDropout", "FeatureAlphaDropout"}
    for name in flagged - ignoring:
        assert OPS[LAYERS[name]["op"] + "_"]["returns"] == "written"


# Facts that the rules rely on, stated by hand so that a change in torch cannot pass unnoticed.


def reachable(entry, param):
    return set(entry["saves"][param]) - {"internal"}


@pytest.mark.parametrize(
    ("names", "saved"),
    [
        (
            """add sub neg remainder sum mean cumsum cat stack clone double repeat flip roll tril
            sign round view reshape chunk split unbind pad interpolate adaptive_avg_pool2d copy_""",
            [],
        ),
        ("mul.scalar div.scalar div.scalar_numerator dropout l1_loss", ["internal"]),
        ("silu_ mish_ hardswish_ relu6_ pow_.scalar", ["internal"]),
    ],
)
def test_ops_that_save_nothing_reachable(names, saved):
    for name in names.split():
        assert next(iter(OPS[name]["saves"].values())) == saved, name


@pytest.mark.parametrize(
    ("names", "saved"),
    [
        (
            """relu sigmoid tanh exp expm1 sqrt rsqrt reciprocal softmax log_softmax gumbel_softmax
            inverse relu_ leaky_relu_ elu_ selu_ sigmoid_""",
            "result",
        ),
        (
            """leaky_relu elu selu silu gelu mish relu6 hardtanh hardswish hardsigmoid softplus
            logsigmoid glu abs log log1p sin pow.scalar var normalize pad.reflect max_pool2d
            avg_pool2d""",
            "input",
        ),
        ("clamp", "input min max"),
        ("clamp_", "min max"),
        ("norm std prod cumprod logsumexp amax max min", "input result"),
        ("pow.base", "exponent result"),
        ("max.dim min.dim topk sort", "result1"),
        ("index_select scatter", "index"),
        ("index_put_", "indices"),
        ("masked_fill", "mask"),
        ("where", "condition"),
        ("embedding", "input"),
        ("gather", "input index"),
        ("masked_select", "input mask"),
        ("nll_loss binary_cross_entropy", "input target weight"),
        ("binary_cross_entropy_with_logits", "input target weight pos_weight"),
        ("cross_entropy", "target weight"),
        ("mse_loss smooth_l1_loss huber_loss", "input target"),
        ("max.other", "input other"),
        ("pow", "input exponent result"),
        ("cdist", "x1 x2 result"),
        ("einsum", "others"),
    ],
)
def test_ops_that_save_the_same_for_every_operand(names, saved):
    for name in names.split():
        for param in OPS[name]["saves"]:
            assert reachable(OPS[name], param) == set(saved.split()), name


@pytest.mark.parametrize(
    ("names", "for_a", "for_b"),
    [
        ("mul matmul bmm linear", "b", "a"),
        ("div kl_div", "b", "ab"),
        ("mul_", "b", ""),
        ("cosine_similarity", "a", "b"),
    ],
)
def test_ops_whose_saves_depend_on_the_operand(names, for_a, for_b):
    for name in names.split():
        param = dict(zip("ab", OPS[name]["params"], strict=False))
        assert reachable(OPS[name], param["a"]) == {param[letter] for letter in for_a}, name
        assert reachable(OPS[name], param["b"]) == {param[letter] for letter in for_b}, name


def test_saves_that_depend_on_shapes():
    assert OPS["adaptive_avg_pool2d"]["may_save"] == {"input": ["input"]}
    attention = OPS["scaled_dot_product_attention"]
    assert reachable(attention, "query") == {"value"}
    assert {"query", "key", "result"} <= set(attention["may_save"]["query"])


NORM = "input weight running_mean running_var"
LSTM = "input hx result weight_ih_l0 weight_hh_l0 bias_ih_l0 bias_hh_l0"


@pytest.mark.parametrize(
    ("names", "first_layer", "frozen"),
    [
        ("Linear", "input", "weight"),
        ("Conv2d ConvTranspose2d GroupNorm PReLU", "input weight", "input weight"),
        ("LayerNorm", "input weight bias", "input weight bias"),
        ("BatchNorm1d BatchNorm2d SyncBatchNorm", NORM, NORM),
        ("InstanceNorm2d", "input", "input"),
        ("LSTM", LSTM, LSTM),
        ("GRU RNN", "input hx weight_hh_l0", "weight_ih_l0 weight_hh_l0"),
        ("LSTMCell GRUCell", "input hx", "weight_ih"),
        ("RNNCell", "input hx result", "weight_ih result"),
    ],
)
def test_what_layers_save(names, first_layer, frozen):
    for name in names.split():
        assert reachable(LAYERS[name], "weights") == set(first_layer.split()), name
        assert reachable(LAYERS[name], "input") == set(frozen.split()), name


@pytest.mark.parametrize(
    ("names", "returns"),
    [
        ("contiguous to cpu float type_as as_tensor positive", "same"),
        ("view reshape flatten t permute squeeze unsqueeze expand narrow diagonal detach", "view"),
        ("chunk split unbind", "parts"),
        ("tensor_split", "views"),
        ("clone tensor double cat repeat add dropout", "new"),
        ("relu_ mul_ copy_ dropout_", "written"),
        ("max.dim sort topk", "tuple"),
        ("size item numel tolist", "python"),
    ],
)
def test_aliasing(names, returns):
    for name in names.split():
        assert OPS[name].get("returns", "new") == returns, name


def test_writes():
    overwriting = """bernoulli_ cauchy_ copy_ exponential_ fill_ geometric_ log_normal_ normal_
        random_ uniform_ zero_"""
    assert {name for name in OPS if OPS[name].get("overwrites")} == set(overwriting.split())
    quiet = {name for name in OPS if not OPS[name].get("bumps", True)}
    assert quiet == {"detach_", "requires_grad_", "share_memory_"}
    assert OPS["masked_fill_"]["out_of_place"] == "masked_fill"
    assert "out_of_place" not in OPS["eq_"], "eq returns bool, eq_ keeps the dtype"


def test_other_traits():
    assert not any("saves" in OPS[name] for name in ("argmax", "eq", "zeros_like", "detach"))
    assert (OPS["argmax"]["dtype"], OPS["eq"]["dtype"]) == ("int", "bool")
    assert all(OPS[name]["random"] for name in ("dropout", "rrelu", "randn_like", "normal_"))
    assert OPS["linear"]["autocast"] and LAYERS["Linear"]["autocast"]
    assert OPS["where"]["method_params"] == ["input", "condition", "other"]
    assert LAYERS["Identity"]["returns"] == "same"
    assert LAYERS["Embedding"]["saves"] == {"weights": ["input"]}
