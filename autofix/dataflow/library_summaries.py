"""The summaries of calls outside the project, from the tables of torch's ops and layers.

Here the site of an ARGUMENT region is the call's own operand. Code that is not known may keep,
write and return all that it is handed, and nothing else.
"""

from __future__ import annotations

from collections.abc import Iterable

from autofix.dataflow.containers import ADDS_MANY, ADDS_ONE, is_container, layer_name
from autofix.dataflow.fields import MODULE_METHODS, is_data, objects_of, stores_of
from autofix.dataflow.instructions import Instruction, Label, Opcode
from autofix.dataflow.library import (
    MODEL_PACKAGES,
    is_in_place,
    layer_returns_input,
    method_named,
    op_named,
    returns_any_operand,
    returns_input,
    tensor_method,
)
from autofix.dataflow.partials import may_have_option
from autofix.dataflow.pointees import NONE, PLAIN, UNSEEN, Pointee, PointeeKind
from autofix.dataflow.program import Program
from autofix.dataflow.regions import ALL_PARTS, MemoryRegion, RegionKind, Regions, Summary
from autofix.index.packages import ARRAY_LIBRARIES, EMBEDDING_GETTER
from autofix.libraries import op_traits, tables
from autofix.libraries.tables import Spec

_READING_BUILTINS = (
    "all",
    "any",
    "bool",
    "float",
    "format",
    "hasattr",
    "id",
    "int",
    "isinstance",
    "len",
    "print",
    "range",
    "repr",
    "round",
    "str",
    "super",
    "type",
)
_READERS = (
    *(f"builtins.{name}" for name in _READING_BUILTINS),
    "torch.is_tensor",
    "torch.save",
    "torch.autograd.backward",
    "torch.device",
    "torch.Size",
)
_COPIERS = ("builtins.abs", "builtins.pow", "copy.deepcopy", "torch.autograd.grad")
_ZIPS = {"builtins.zip": 0, "builtins.enumerate": 1}
"""The functions that make rows, each with the position at which its first argument lands."""
_ZIP_OPTIONS = ("start", "strict")
_CONTEXT_METHODS = ("save_for_backward", "mark_dirty", "mark_non_differentiable")
_KEEPS_NOTHING = (
    "builtins.",
    "collections.",
    "copy.",
    "einops.",
    "itertools.",
    "random.",
    "torch.",
    "tqdm.",
)
_MAY_KEEP = (
    *(f"builtins.{name}." for name in ("dict", "list", "object", "set")),
    "builtins.filter",
    "builtins.map",
    "builtins.setattr",
    "torch.compile",
    "torch.distributed.",
    "torch.func",
    "torch.jit.",
    "torch.multiprocessing",
    "torch.utils.checkpoint",
)
_VIEWS_OR_COPIES = ("reshape", "flatten", "ravel", "reshape_as")
_WRITING_OPTIONS = ("out", "copy", "overwrite", "inplace", "dst")
_FILLERS = ("copyto", "fill_diagonal", "place", "put", "putmask", "shuffle")


def _given(values: Iterable[Instruction]) -> Regions:
    return frozenset(MemoryRegion(RegionKind.ARGUMENT, each) for each in values)


def _inside(values: Iterable[Instruction]) -> Regions:
    return frozenset(MemoryRegion(RegionKind.CONTENTS, each) for each in values)


def _new(call: Instruction, kind: RegionKind = RegionKind.TENSOR) -> Regions:
    return frozenset({MemoryRegion(kind, call)})


def unknown_summary(call: Instruction) -> Summary:
    handed = _given(call.operands) | _inside(call.operands)
    shared = _new(call, RegionKind.SHARED)
    return Summary(handed | shared, {}, dict.fromkeys(handed, call), handed, handed)


def _passing_on(call: Instruction, operands: Iterable[Instruction]) -> Summary:
    """The summary of a call whose result may be an operand, or a new object that holds one."""
    handed = _given(operands) | _inside(operands)
    made = MemoryRegion(RegionKind.OBJECT, call)
    held = frozenset((Label.ANY, each) for each in handed | {made})
    return Summary(handed | {made}, {made: held}, saved=handed)


def _of_zip(call: Instruction, first: int) -> Summary:
    """Each place of a row holds the members of one argument, or its rows if that is a tensor."""
    rows, row = (MemoryRegion(RegionKind.CONTAINER, call, number) for number in range(2))
    places = frozenset(
        (first + label, region)
        for label, value in call.arguments
        if isinstance(label, int)
        for region in _given([value]) | _inside([value])
    )
    return Summary(frozenset({rows}), {rows: frozenset({(Label.ANY, row)}), row: places})


def library_summary(program: Program, call: Instruction, callee: Pointee) -> Summary:
    name, arguments = callee.name, call.operands[1:]
    if spec := tables.layer(layer_name(program, callee)):
        return _of_layer(program, call, callee, spec)
    if callee.kind is PointeeKind.IMPORTED:
        if spec := op_named(name):
            return _of_op(call, spec, call.argument(0, "input", "data", "tensor"))
        if name in _READERS or name.startswith("math."):
            return Summary()
        if name in _COPIERS:
            return Summary(_new(call, RegionKind.OBJECT))
        if name in _ZIPS and all(
            isinstance(each, int) or each in _ZIP_OPTIONS for each in call.labels
        ):
            return _of_zip(call, _ZIPS[name])
        if name == "builtins.sum":
            start = call.argument(1, "start")
            return _passing_on(call, arguments) if start else Summary(_new(call))
        if name.startswith(("torch.nn.init.", "torch.nn.utils.clip")) or name.endswith("_"):
            return _passing_on(call, arguments)._replace(written=_given(arguments[:1]))
        if name.startswith(_KEEPS_NOTHING) and not name.startswith(_MAY_KEEP):
            return _passing_on(call, arguments)
    elif callee.kind is PointeeKind.MEMBER and callee.parent:
        if summary := _of_method(program, call, callee.parent, name):
            return summary
    elif callee.kind is PointeeKind.ARRAY and call.name in ("fill", "sort", "put", "partition"):
        return Summary(written=_given(call.operands[:1]))
    elif callee.kind is PointeeKind.ARRAY and call.name in ("copy", "astype"):
        may_skip_copy = len(call.labels) > 1  # `astype(dtype, copy=False)` may return the array.
        return Summary(_new(call) | _given(call.operands[:1]) if may_skip_copy else _new(call))
    elif callee.kind is PointeeKind.ARRAY and (spec := method_named(call.name)):
        return _of_op(call, spec, call.operands[0])
    if callee.kind in PLAIN:
        return Summary()
    if callee.kind is PointeeKind.OUTSIDE and callee.site and callee.site.name == EMBEDDING_GETTER:
        return Summary(_new(call), saved=_given(arguments))  # A lookup copies its rows.
    root = callee.root
    is_model = root.kind is PointeeKind.OUTSIDE and root.name.partition(".")[0] in MODEL_PACKAGES
    if is_data(callee) or (is_model and not root.name.startswith(_MAY_KEEP)):
        if root.name.startswith("torch.distributions."):
            return Summary(_new(call), saved=_given(call.operands) | _inside(call.operands))
        if root.name.partition(".")[0] in ARRAY_LIBRARIES and _asks_to_write(call):
            return _passing_on(call, arguments)._replace(written=_given(arguments))
        is_field = callee.kind is not PointeeKind.MEMBER and call.name
        return _passing_on(call, arguments if is_field else call.operands)
    return unknown_summary(call)


def _asks_to_write(call: Instruction) -> bool:
    """Whether a call gives numpy `out` or `overwrite_input`, by keyword or by position."""
    is_named = any(str(each).startswith(_WRITING_OPTIONS) for each in call.labels)
    return is_named or 2 in call.labels or Label.KEYWORDS in call.labels or call.name in _FILLERS


def _of_method(program: Program, call: Instruction, owner: Pointee, name: str) -> Summary | None:
    receiver = call.operands[0]
    if name == "backward" or name in _CONTEXT_METHODS:
        return Summary(saved=_given(call.operands[1:]))
    if spec := tensor_method(call, owner):
        return _of_op(call, spec, receiver)
    if is_container(program, owner) or (owner.kind in UNSEEN and name in ("append", "extend")):
        if name in ADDS_ONE or name in ADDS_MANY:
            added = _given(call.operands[1:]) if name in ADDS_ONE else _inside(call.operands[1:])
            if name in ADDS_MANY:
                added |= _given(call.operands[1:])  # A tensor is extended by its rows.
            held = frozenset((Label.ANY, each) for each in added)
            result = added | _inside([receiver]) if name == "setdefault" else frozenset()
            return Summary(result, {MemoryRegion(RegionKind.ARGUMENT, receiver): held})
        return _passing_on(call, call.operands)
    if owner.kind is PointeeKind.OPTIMIZER or (
        name in MODULE_METHODS and not name.startswith("register")
    ):
        return Summary(_new(call, RegionKind.SHARED))
    return None


def _of_op(call: Instruction, spec: Spec, first: Instruction | None) -> Summary:
    out = call.argument(-1, "out")
    if (
        out is not None
        or Label.KEYWORDS in call.labels
        or (first is None and Label.SPREAD in call.labels)
    ):
        operands = [out] if out else call.operands
        return _passing_on(call, operands)._replace(written=_given(operands))
    if spec.returns == "python" and spec.name != "numpy":
        return Summary()
    is_method = first is call.operands[0]
    operands = call.operands if is_method else call.operands[1:]
    several = returns_any_operand(spec)
    bases = _given(operands) | _inside(operands) if several else _given(filter(None, [first]))
    is_written = spec.returns == "written" or is_in_place(spec, call)
    written = bases if is_written else frozenset()
    if spec.stem in op_traits.MAY_WRITE_INPUT:
        written |= _given(operands[1:3])
    if spec.returns in ("written", "view", "views", "parts") or spec.name == "numpy":
        result = bases | _new(call) if spec.stem in _VIEWS_OR_COPIES else bases
    else:
        result = _new(call) | (bases if returns_input(spec, call) else frozenset())
    if spec.returns in ("parts", "tuple") or _gives_indices_too(call, spec, int(not is_method)):
        result = _in_parts(call, result)
    return Summary(result, written=written, saved=_saved(call, spec, operands, result))


def _gives_indices_too(call: Instruction, spec: Spec, position: int) -> bool:
    """Whether an op such as `max` is surely given a dimension, and not a second tensor."""
    if tables.op(f"{spec.stem}.dim") is None:
        return False
    given = call.argument(position)
    if given and given.opcode is Opcode.OPERATOR and given.name == "USub":
        given = given.operands[0]
    return "dim" in call.labels or (given is not None and isinstance(given.literal, int))


def _in_parts(call: Instruction, result: Regions) -> Regions:
    """The regions of a result that is a tuple whose members share no memory."""
    return frozenset(each._replace(part=(call, ALL_PARTS)) for each in result)


def _saved(
    call: Instruction, spec: Spec, operands: Iterable[Instruction], result: Regions
) -> Regions:
    names = {name for saves in spec.saves.values() for name in saves}
    if call.is_under_no_grad:
        return frozenset()
    given = _given(operands) | _inside(operands) if names - {"result", "internal"} else frozenset()
    return given | (result if "result" in names else frozenset())


def may_write_input(program: Program, layer: Pointee, spec: Spec) -> bool:
    """Whether the layer's `inplace` flag may be set."""
    if "inplace" not in spec.init:
        return False
    is_set = any(each != NONE for each in objects_of(program, stores_of(program, layer, "inplace")))
    return (
        is_set
        or layer.site is None
        or layer.kind is not PointeeKind.LAYER
        or may_have_option(program, layer, spec, "inplace")
    )


def _of_layer(program: Program, call: Instruction, layer: Pointee, spec: Spec) -> Summary:
    inputs = call.operands[1:]
    first = _given(inputs[:1])
    if call.labels[:1] == (Label.SPREAD,):
        first |= _inside(inputs[:1])
    is_written = may_write_input(program, layer, spec)
    is_passed = is_written or layer_returns_input(spec)
    made = _in_parts(call, _new(call)) if spec.returns in ("pair", "lstm") else _new(call)
    result = made | (first if is_passed else frozenset())
    return Summary(
        result,
        written=first if is_written else frozenset(),
        saved=_saved(call, spec, inputs, result),
    )
