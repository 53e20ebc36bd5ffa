"""What in a program changes how backward passes work: wrappers, hooks, compilers, checkpoints."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.dataflow.calls import targets
from autofix.dataflow.classes import custom_backwards
from autofix.dataflow.effects import effects_of
from autofix.dataflow.escape import Escapes
from autofix.dataflow.fields import is_data
from autofix.dataflow.instructions import Instruction, Opcode, Procedure
from autofix.dataflow.pointees import Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.regions import FROM_CALLER
from autofix.dataflow.side_effects import Aspect
from autofix.index.mentions import Mention, imported_name
from autofix.libraries import op_traits
from autofix.syntax.source import Source

_SHARDING = ("DistributedDataParallel", "FullyShardedDataParallel", "fully_shard")
_LAUNCHERS = ("accelerate", "colossalai", "deepspeed", "fairscale", "horovod")
_HOOKS = (
    *op_traits.TENSOR_HOOKS,
    "register_backward_hook",
    "register_full_backward_hook",
    "register_full_backward_pre_hook",
    "register_step_pre_hook",
    "register_step_post_hook",
)
_CHECKPOINTS = ("checkpoint", "checkpoint_sequential", "checkpoint_wrapper")
_CHECKPOINTS_ON = (
    "gradient_checkpointing_enable",
    "activation_checkpointing_enable",
    "enable_gradient_checkpointing",
)
_ONE_DEVICE = {"devices": ("1", "[0]"), "accelerator": ("'cpu'",), "gpus": ("0", "1")}


def _outside_calls(program: Program, *names: str) -> Iterator[tuple[Instruction, str]]:
    for call in program.calls_of(*names):
        called = (e.name for e in targets(program, call, None) if e.kind is PointeeKind.IMPORTED)
        yield from ((call, name) for name in called)


def _mention(each: Instruction) -> Mention:
    return each.procedure.source, each.node


def distributors(program: Program) -> Iterator[Mention]:
    """What may average gradients between processes, after some backward passes and not others."""
    for name in (*_SHARDING, *_LAUNCHERS):
        for source, node in program.syntax_named(name):
            if isinstance(node, ast.Import | ast.ImportFrom):
                # A wrapper that is imported under its own name is found where it is used.
                is_used = name in _LAUNCHERS or any(alias.asname for alias in node.names)
            else:
                is_code = name in _SHARDING and not isinstance(node, ast.Constant)
                is_used = is_code and not _is_class_test(source, node)
            if is_used and program.can_run(source, node):
                yield source, node
    for call, name in _outside_calls(program, "Trainer", "Fabric", "Seq2SeqTrainer"):
        options = {label: ast.unparse(value.node) for label, value in call.arguments}
        is_alone = any(options.get(key) in values for key, values in _ONE_DEVICE.items())
        if not (is_alone and "lightning" in name) or options.get("devices", "1") not in (
            "1",
            "[0]",
        ):
            yield _mention(call)


def _is_class_test(source: Source, node: ast.AST) -> bool:
    calls = (each for each in source.ancestors(node) if isinstance(each, ast.Call))
    return any(getattr(each.func, "id", "") == "isinstance" for each in calls)


def scalers(program: Program) -> Iterator[Mention]:
    """What scales losses, or makes steps and `zero_grad` do nothing in some iterations."""
    for call, _ in _outside_calls(program, "Trainer", "Fabric", "initialize"):
        precision = call.argument(-1, "precision", "opt_level")
        is_scaled = precision is not None and not str(precision.literal).startswith(
            ("32", "64", "bf16")
        )
        if is_scaled or call.argument(-1, "accumulate_grad_batches", "plugins"):
            yield _mention(call)


def gradient_hooks(program: Program) -> Iterator[Mention]:
    """The hooks that see gradients as they are computed, whether or not they are zeroed later."""
    yield from (_mention(each) for each in program.calls_of(*_HOOKS) if each.name != "retain_grad")
    yield from (
        _mention(call) for call, name in _outside_calls(program, "watch") if "wandb" in name
    )


def compilers(program: Program, *, with_script: bool = False) -> Iterator[Mention]:
    names = ("compile", "script", "trace") if with_script else ("compile",)
    for name in names:
        for source, node in program.syntax_named(name):
            dotted = imported_name(source, node) or ""
            call = source.parents[node]
            is_method = (
                name == "compile"
                and isinstance(call, ast.Call)
                and call.func is node
                and isinstance(node, ast.Attribute)
                and not dotted
            )
            if (
                dotted.startswith(("torch.compile", "torch.jit.")) or is_method
            ) and program.can_run(source, node):
                yield source, node
    for name in ("torch_compile", "dynamo_backend"):
        yield from (each for each in program.syntax_named(name) if isinstance(each[1], ast.keyword))


def checkpoints(program: Program) -> Iterator[Mention]:
    """What runs a forward pass again during the backward pass."""
    yield from map(_mention, program.calls_of(*_CHECKPOINTS_ON))
    for call, name in _outside_calls(program, *_CHECKPOINTS):
        if not is_data(Pointee(PointeeKind.IMPORTED, name)):
            yield _mention(call)


def impure_backwards(program: Program) -> Iterator[Mention]:
    """The places where a custom Function's `backward` does more than compute the gradients."""
    for method in custom_backwards(program):
        yield from _impurities(program, method)


def _impurities(program: Program, method: Procedure) -> Iterator[Mention]:
    summary = Escapes.of(program).summary(method)
    context = next(iter(method.parameters.values()), None)
    changed = [*summary.written, *summary.kept] if summary else []
    if summary is None or any(
        each.kind not in FROM_CALLER or each.site is context for each in changed
    ):
        yield method.source, method.node
    for effect in effects_of(program, method.instructions):
        is_outer = (
            effect.subject is Aspect.VARIABLE and effect.where.instruction.name in method.declared
        )
        is_noticed = effect.subject in (
            Aspect.RANDOM,
            Aspect.OUTPUT,
            Aspect.UNKNOWN,
            Aspect.BACKWARD,
        )
        is_stored = effect.subject is Aspect.FIELD and any(
            e.site is None or e.site.procedure is not method for e in effect.owners
        )
        if effect.is_write and (
            is_outer
            or is_noticed
            or is_stored
            or effect.where.instruction.opcode is Opcode.SET_ATTRIBUTE
        ):
            yield _mention(effect.where.instruction)
