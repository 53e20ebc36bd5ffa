"""What else may see the tensors that go into a module and come out of it."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.dataflow.callers import instances
from autofix.dataflow.calls import targets
from autofix.dataflow.classes import field_access
from autofix.dataflow.fields import is_data, may_be
from autofix.dataflow.flows import Arrival, Following
from autofix.dataflow.instructions import Instruction, Opcode
from autofix.dataflow.library import FRAMEWORKS, MODEL_PACKAGES
from autofix.dataflow.memo import query
from autofix.dataflow.pointees import Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.uses import flows

_HOOKS = ("register_forward_hook", "register_forward_pre_hook")
_GLOBAL_HOOKS = ("register_module_forward_hook", "register_module_forward_pre_hook")
KNOWN_PACKAGES = MODEL_PACKAGES | {
    *FRAMEWORKS,
    "builtins",
    "copy",
    "functools",
    "pickle",
    "threading",
}
KNOWN_PACKAGES |= {"apex", "deepspeed", "fvcore", "mlflow", "multiprocessing", "ptflops", "thop"}
KNOWN_PACKAGES |= {
    "torchinfo",
    "torchsummary",
    "tqdm",
    "loguru",
    "pytest",
    "unittest",
    "ema_pytorch",
}
"""These packages leave no hook on a module that keeps the module's tensors."""


def forward_hooks(program: Program, module: Pointee) -> Iterator[Instruction]:
    """The calls that may register a forward hook on the module."""
    yield from program.calls_of(*_GLOBAL_HOOKS)
    for call in program.calls_of(*_HOOKS):
        if any(may_be(program, each, module) for each in program.points_to(call.operands[0], None)):
            yield call


@query
def outside_holders(program: Program, module: Pointee) -> Iterator[Instruction]:
    """The calls that hand the module, or one that holds it, to a package that is not known."""
    if module.site is not None:
        starts = [(module.site, module.context)]
    else:
        made = instances(program, module.parent) if module.parent else ()
        starts = [(each, None) for each in made]
    for start, context in starts:
        for flow in flows(program, start, context, Following.OBJECT):
            if flow.arrival is Arrival.FIELD and (access := field_access(flow.value)):
                for owner in program.points_to(access.owner, flow.context):
                    if owner.kind in (PointeeKind.INSTANCE, PointeeKind.LAYER):
                        yield from outside_holders(program, owner)
            elif flow.arrival is Arrival.HANDED and flow.value.opcode is Opcode.CALL:
                called = targets(program, flow.value, flow.context)
                if any(
                    is_from_unknown_package(each) and not _is_missing(program, flow.value, each)
                    for each in called
                ):
                    yield flow.value


def is_from_unknown_package(callee: Pointee) -> bool:
    root = callee.root
    if root.kind not in (PointeeKind.IMPORTED, PointeeKind.OUTSIDE) or root.name in (
        "",
        "operator",
    ):
        return False
    return not is_data(root) and root.name.partition(".")[0] not in KNOWN_PACKAGES


def _is_missing(program: Program, call: Instruction, callee: Pointee) -> bool:
    """Whether the callee comes from a module that the project's own package lacks.

    Importing it raises, so the call never runs.
    """
    package = callee.root.name.partition(".")[0]
    return program.project.resolve(call.procedure.source.path, package) is not None
