"""What is known of code outside the project: its names, and the table entries of torch's ops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from autofix.dataflow.instructions import Instruction, Label, Opcode
from autofix.dataflow.pointees import (
    TENSORS,
    UNSEEN,
    Pointee,
    PointeeKind,
)
from autofix.index.mentions import imported_name
from autofix.libraries import op_traits, tables
from autofix.libraries.tables import Spec

PLAIN_DECORATORS = (
    *("abc.", "absl.", "beartype.", "click.", "contextlib.", "functools.wraps", "gin.", "hydra."),
    *("jaxtyping.", "overrides.", "pytest.", "typeguard.", "typer.", "typing.", "unittest."),
    *("typing_extensions.", "transformers.utils.", "torch.jit.ignore", "torch.jit.unused"),
    *("builtins.staticmethod", "builtins.classmethod", "builtins.property"),
    *("functools.cached_property", "torch.no_grad", "torch.enable_grad", "torch.autocast"),
    *("torch.inference_mode", "torch.amp.", "torch.cuda.amp.", "torch.compiler.disable"),
    *("torch.distributed.elastic.", "torch.autograd.function.once_differentiable"),
)
"""The decorators that call a function's body as it stands."""
COMPILE = "torch.compile"
WRAPPERS = (
    *("DataParallel", "DistributedDataParallel", "FullyShardedDataParallel", "compile", "script"),
    *("convert_sync_batchnorm", "spectral_norm", "weight_norm", "fully_shard"),
)
"""The functions of torch whose result stands for the module that they are given."""
FRAMEWORK_SETUP = ("prepare", "setup", "setup_module", "setup_optimizers", "unwrap_model")
FRAMEWORKS = ("accelerate", "lightning", "pytorch_lightning", "lightning_fabric")
BACKWARD_CALLS = ("backward", "manual_backward")
MODEL_PACKAGES = frozenset(
    {"diffusers", "einops", "kornia", "mmcv", "monai", "peft", "timm", "torch", "torchaudio"}
    | {"torch_geometric", "torchvision", "transformers"}
)
"""The packages whose modules compute from their inputs and own weights, and keep no tensor."""
_GIVE_TENSORS = MODEL_PACKAGES | {"", "operator", "builtins", "functools", "importlib", "pickle"}
SEQUENCES = frozenset(
    {"builtins.list", "builtins.tuple", "builtins.sorted", "builtins.reversed", "builtins.set"}
    | {"builtins.iter", "builtins.filter", "itertools.chain", "itertools.cycle", "itertools.islice"}
    | {"collections.deque", "tqdm.tqdm", "tqdm.auto.tqdm", "random.sample", "random.choices"}
)
PICKS = ("builtins.next", "builtins.max", "builtins.min", "random.choice")
NAMED_TUPLE = "collections.namedtuple"
AVERAGED_MODEL = "torch.optim.swa_utils.AveragedModel"
"""The class that holds a deep copy of the module that it is given, and stands for that copy."""
PARTIAL = "functools.partial"
CHECKPOINT = "torch.utils.checkpoint.checkpoint"
_CHECKPOINT_OPTIONS = ("use_reentrant", "preserve_rng_state", "determinism_check", "early_stop")
_ALIASES = ("written", "view", "views", "parts", "same")
_OP_PREFIXES = ("torch.nn.functional.", "torch.Tensor.", "torch.nn.init.", "torch.")
_REARRANGES = ("einops.rearrange", "einops.repeat", "einops.reduce")


def called_name(call: Instruction) -> str:
    """The name of the method or function, whatever name it was imported under."""
    callee = call.operands[0]
    if call.name or callee.opcode is not Opcode.LOAD:
        return call.name or callee.name
    return (imported_name(call.procedure.source, callee.node) or callee.name).rpartition(".")[2]


@cache
def op_named(dotted: str) -> Spec | None:
    """The table's entry for one of torch's functions."""
    prefix = next((each for each in _OP_PREFIXES if dotted.startswith(each)), None)
    if dotted == "torch.autograd.Variable" or dotted in _REARRANGES:
        return tables.op("as_tensor")
    if prefix and dotted.endswith("Tensor") and dotted.count(".") <= 2:
        return tables.op("new")
    return tables.op(dotted.removeprefix(prefix)) if prefix else None


@cache
def method_named(name: str) -> Spec | None:
    """The table's entry for a method of tensors."""
    alias = {"cuda": "cpu", "pin_memory": "cpu"}.get(name, name)
    return tables.op(f"{alias}.method") or tables.op(alias)


def tensor_method(call: Instruction, owner: Pointee) -> Spec | None:
    """The op that a method call is, if its receiver may be a tensor.

    An object from out of sight is taken for a tensor if the call makes sense for one. A queue's
    `put` does not: it comes from another package, and its result is not used.
    """
    spec = method_named(call.name)
    if spec is None or owner.kind in TENSORS:
        return spec
    root = owner.root
    is_foreign = (
        root.kind is PointeeKind.OUTSIDE and root.name.partition(".")[0] not in _GIVE_TENSORS
    )
    is_used = bool(call.users) or spec.returns == "written"
    return spec if owner.kind in UNSEEN and is_used and not is_foreign else None


def checkpointed_call(call: Instruction) -> Instruction | None:
    """The `f(x)` that `checkpoint(f, x)` runs, unless other code may run around it."""
    if call.labels[:1] != (0,) or Label.KEYWORDS in call.labels or "context_fn" in call.labels:
        return None
    given = [pair for pair in call.arguments[1:] if pair[0] not in _CHECKPOINT_OPTIONS]
    labels = tuple(label - 1 if isinstance(label, int) else label for label, _ in given)
    operands = call.operands[1], *(value for _, value in given)
    return replace(call, operands=operands, name="", labels=labels)


def returns_input(spec: Spec, call: Instruction) -> bool:
    """Whether the result may share its memory with an operand."""
    if spec.returns in _ALIASES:
        return True
    if spec.stem == "einsum" and _has_two_factors(call):
        return False
    return spec.stem in op_traits.MAY_RETURN_INPUT or is_in_place(spec, call)


def _has_two_factors(einsum: Instruction) -> bool:
    """Whether an `einsum` surely multiplies two tensors, and so gives a new one.

    Without an equation, the later operands may be axes.
    """
    return einsum.labels[:3] == (0, 1, 2) and isinstance(einsum.operands[1].literal, str)


def returns_any_operand(spec: Spec) -> bool:
    """Whether the op's result may share its memory with another operand than the first."""
    is_listed = spec.stem in ("einsum", "new", "cartesian_prod")
    return is_listed or spec.returns == "views" or spec.stem.startswith("atleast_")


def layer_returns_input(spec: Spec) -> bool:
    """Whether the layer's result may be its input or a view of it, with no `inplace` flag."""
    is_listed = spec.op in op_traits.MAY_RETURN_INPUT
    return is_listed or spec.returns in _ALIASES or spec.name in op_traits.LAYERS_MAY_RETURN_INPUT


def is_differentiable(spec: Spec) -> bool:
    """Whether the result can have a graph that leads to the operands."""
    if spec.dtype or spec.stem == "detach":
        return False
    return bool(spec.saves) or spec.returns in _ALIASES


def may_set_option(call: Instruction, names: Sequence[str], option: str) -> bool:
    """Whether a call whose parameters have these names may turn the option on."""
    if option not in names:
        return False
    value = call.argument(names.index(option), option)
    is_spread = any(isinstance(label, Label) for label in call.labels)
    return is_spread if value is None else bool(value.literal)


def is_in_place(spec: Spec, call: Instruction) -> bool:
    """Whether an op or a layer may have been given `inplace=True`."""
    return may_set_option(call, spec.init if spec.name[0].isupper() else spec.params, "inplace")


def is_plain_decorator(dotted: str) -> bool:
    """Whether the decorated function reads, writes, keeps and returns what its body does."""
    return dotted == COMPILE or dotted.startswith(PLAIN_DECORATORS)
