"""nn.Module: its tree of parameters, and calling it."""

from __future__ import annotations

from collections.abc import Collection

from autofix import limits
from autofix.domain.autograd import leaves_of
from autofix.domain.cuts import CutKind
from autofix.domain.storage import Role
from autofix.domain.tensors import Tensor, Unknown, detached, fresh
from autofix.domain.values import (
    NONE,
    TRUE,
    Arguments,
    Bound,
    Class,
    Const,
    Dict,
    External,
    Function,
    Instance,
    NonTensor,
    Seq,
    Value,
    constant,
    likely,
    tuple_of,
)
from autofix.index.sites import names_in
from autofix.interpreter.classes import member_of
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Method, native_class, nothing
from autofix.interpreter.state import LayerCall, SpentLimit
from autofix.interpreter.visibility import visible_term
from autofix.libraries.pytorch import hooks, unseen
from autofix.libraries.pytorch.ops import dtype_named
from autofix.libraries.pytorch.optim import sets_to_none
from autofix.libraries.pytorch.package_needs import note_call
from autofix.libraries.pytorch.writes import overwrite
from autofix.model.hazards import WriteKind


def is_module(value: Value) -> bool:
    return type(value) is Instance and MODULE in value.cls.mro


def _entries(module: Instance) -> Collection[tuple[str, Value]]:
    state, entries = module.state, module.attributes.items()
    if type(state) is Seq:
        named, own = set(map(id, module.attributes.values())), module.attributes
        # A member that was replaced under its number keeps its place.
        numbered = {
            str(n): item
            for n, item in enumerate(state.items)
            if id(item) not in named or own.get(str(n)) is item
        }
        return [*numbered.items(), *(e for e in entries if numbered.get(e[0]) is not e[1])]
    if type(state) is Dict:
        return [*((str(likely(key)), value) for key, value in state.entries.values()), *entries]
    return entries


def replace_member(module: Instance, name: str, value: Value) -> bool:
    """Whether a Sequential or a ModuleList had a member under this name, and now has `value`."""
    if type(module.state) is not Seq:
        return False
    old = dict(_entries(module)).get(name) if name.isdigit() else module.attributes.get(name)
    items = module.state.items
    if places := [n for n, item in enumerate(items) if item is old]:
        place = next((n for n in places if str(n) == name), places[0])
        items[place] = module.attributes[name] = value
    return bool(places)


def nesting_of(root: Instance) -> int:
    """How many of the project's own modules lie one within another, from this one down."""
    depths: dict[Instance, int] = {}

    def depth(module: Instance) -> int:
        if module not in depths:
            depths[module] = 0  # A part may refer back to its owner.
            parts = (e for _, e in _entries(module) if isinstance(e, Instance) and is_module(e))
            is_own = module.cls.scope is not None and not module.cls.scope.source.is_model
            depths[module] = is_own + max(map(depth, parts), default=0)
        return depths[module]

    return depth(root)


def tree_of(root: Instance) -> dict[Instance, str]:
    """The module and those below it, each with the prefix of its names."""
    prefixes: dict[Instance, str] = {}

    def visit(module: Instance, prefix: str) -> None:
        prefixes[module] = prefix
        for name, value in _entries(module):
            if type(value) is Instance and value not in prefixes and MODULE in value.cls.mro:
                visit(value, f"{prefix}{name}.")

    visit(root, "")
    return prefixes


def tensors_of(m: Machine, module: Value, *roles: Role) -> list[tuple[str, Tensor]]:
    """The module's parameters or buffers by name. An unknown part counts as one parameter."""
    if isinstance(module, Unknown):
        return [("?", each) for each in unseen.parameters(m, module) if Role.PARAMETER in roles]
    found: dict[Tensor, str] = {}
    for part, prefix in tree_of(module).items() if isinstance(module, Instance) else ():
        for name, value in _entries(part):
            if not isinstance(value, Tensor):
                continue
            if value.storage.role in roles and value.made is None:
                found.setdefault(value, prefix + name)
            elif Role.PARAMETER in roles and unseen.may_be_module(value):
                for _, tensor in tensors_of(m, value, Role.PARAMETER):
                    found.setdefault(tensor, f"{prefix}{name}.?")
    return [(name, tensor) for tensor, name in found.items()]


def parameters_of(m: Machine, module: Value) -> list[Tensor]:
    return [tensor for _, tensor in tensors_of(m, module, Role.PARAMETER)]


def _name(name: str) -> Value:
    return NonTensor(hash(name)) if name.endswith("?") else Const(name)


def shared_method(m: Machine, module: Value, name: str, arguments: Arguments) -> Value | None:
    """The methods that work alike on a module that we built and on an unknown one."""
    match name:
        case "parameters" | "buffers" | "named_parameters" | "named_buffers":
            role = Role.BUFFER if name.endswith("buffers") else Role.PARAMETER
            found = tensors_of(m, module, role)
            if role is Role.PARAMETER and isinstance(module, Instance):
                m.journal.listed.setdefault(module, []).append(m.here())
            is_named = name.startswith("named")
            return Seq(
                [tuple_of(_name(key), each) if is_named else each for key, each in found],
                "generator",
            )
        case "state_dict":
            state = Dict()
            for number, (key, each) in enumerate(
                tensors_of(m, module, Role.PARAMETER, Role.BUFFER)
            ):
                label = _name(key if key != "?" else f"{number}?")
                state.entries[label.term()] = (
                    label,
                    m.autograd.cuts.cut(CutKind.DETACH, detached(each), each),
                )
            return state
        case "load_state_dict":
            source = visible_term(m, [arguments.first()])
            if likely(arguments.get(2, "assign")) is not True:
                for key, each in tensors_of(m, module, Role.PARAMETER, Role.BUFFER):
                    overwrite(m, each, hash((source, key)), WriteKind.LOAD, "load_state_dict")
            elif isinstance(module, Instance):
                _assign_parameters(m, module, source)
            return NonTensor(source)
        case "zero_grad":
            m.autograd.zero(leaves_of(parameters_of(m, module)), to_none=sets_to_none(m, arguments))
            return NONE
        case "requires_grad_":
            wanted = m.truth(arguments.get(0, "requires_grad") or TRUE, True)
            for each in parameters_of(m, module):
                m.autograd.set_requires_grad(each, wanted)
            return module
    return None


def _assign_parameters(m: Machine, module: Instance, source: int) -> None:
    """Replace each parameter as `assign=True` does, by a new one that no optimizer holds yet."""
    for part, prefix in tree_of(module).items():
        for name, old in list(part.attributes.items()):
            if type(old) is Tensor and old.storage.role is Role.PARAMETER and old.history.leaf:
                new = part.attributes[name] = fresh(hash((source, prefix, name)), None, old.dtype)
                new.storage.role = Role.PARAMETER
                m.autograd.make_leaf(new).requires_grad = old.history.leaf.requires_grad


def _shared(name: str) -> Method:
    return lambda m, module, arguments: shared_method(m, module, name, arguments) or NONE


def _call(m: Machine, module: Instance, arguments: Arguments) -> Value:
    forward = module.attributes.get("forward") or member_of(m, module.cls, "forward")
    if not m.nesting.forwards:
        m.budget.followed.clear()
        m.budget.layers = 0
    m.budget.layers += 1
    if m.budget.layers > limits.LAYERS_IN_A_PASS and isinstance(module.state, Seq):
        m.note_limit(SpentLimit.MODULES)
        forward = None
    if isinstance(forward, Function) and not forward.scope.source.is_model:
        m.budget.followed[module.cls] += 1
        if (
            m.budget.followed[module.cls] > 2
            and m.budget.followed.total()
            > limits.FOLLOWED_MODULES[m.budget.is_brief] * m.budget.scale
        ):
            m.note_limit(SpentLimit.MODULES)
            forward = None
    if forward is None:
        result = unseen.call_module(m, parameters_of(m, module), arguments, module.identity)
        package = module.cls.package
        return note_call(m, package, arguments, result, module) if package else result
    nesting, start = m.nesting, m.time
    nesting.forwards += 1
    try:
        arguments = hooks.before_forward(m, module, arguments)
        return hooks.after_forward(
            m, module, arguments, m.call_method(module, "forward", arguments)
        )
    finally:
        nesting.forwards -= 1
        if m.packages.are_read or m.log.settings:
            m.log.layer_calls.append(LayerCall(module, start, m.time))


def stand_in(m: Machine, cls: Class) -> Value | None:
    """An unknown to stand for one more module of a familiar class, once the budget is spent."""
    if cls.scope is None or cls.scope.source.is_model or not cls.inherits(MODULE):
        return None
    if not any(
        frame.function and frame.function.owner and frame.function.owner.inherits(MODULE)
        for frame, _ in m.here().stack()
    ):
        return None  # a whole network, which an optimizer may be about to own
    m.budget.built[cls] += 1
    if (
        m.budget.built[cls] <= 2
        or m.budget.built.total() <= limits.BUILT_MODULES[m.budget.is_brief] * m.budget.scale
    ):
        return None
    m.note_limit(SpentLimit.MODULES)
    unknown = m.unknown(cls.name)
    unseen.parameters(m, unknown)
    return unknown


def _move(name: str) -> Method:
    def move(m: Machine, module: Instance, arguments: Arguments) -> Value:
        m.autograd.uses_accelerator |= name == "cuda"
        for named in (External(name), *arguments.all()):
            if (dtype := dtype_named(named, "")) != "":
                for _, tensor in tensors_of(m, module, Role.PARAMETER, Role.BUFFER):
                    tensor.dtype = dtype
        return module

    return move


def note_mode(m: Machine, method: str, arguments: Arguments) -> None:
    if method in ("train", "eval"):
        m.journal.is_evaluating = method == "eval" or constant(arguments.get(0, "mode")) is False


def _set_mode(default: bool) -> Method:
    def set_mode(m: Machine, module: Instance, arguments: Arguments) -> Value:
        note_mode(m, "train" if default else "eval", arguments)
        mode = arguments.get(0, "mode") or Const(default)
        for part in tree_of(module):
            part.attributes["training"] = mode
        return module

    return set_mode


def _register(role: Role | None) -> Method:
    def register(m: Machine, module: Instance, arguments: Arguments) -> Value:
        given = arguments.all()
        value = given[1] if len(given) > 1 else NONE
        if role is Role.BUFFER and isinstance(value, Tensor):
            value.is_tensor = True
            if value.history.leaf is not None:
                # Moving the module to a device replaces a buffer with a copy, which is no leaf.
                value.history.leaf.may_be_copy = True
            if value.storage.role is Role.ACTIVATION:
                value.storage.role, value.made = role, None
        name = likely(arguments.first())
        name = name if isinstance(name, str) else f"<{given[0].term()}>"
        is_new = not replace_member(module, name, value)
        m.set_attribute(module, name, value)
        if role is None and is_new and isinstance(module.state, Seq):
            module.state.items.append(value)
            module.state.exact &= not m.nesting.cut_loops
        return NONE

    return register


def _submodules(*, deep: bool, named: bool) -> Method:
    def submodules(m: Machine, module: Instance, arguments: Arguments) -> Value:
        found: list[tuple[str, Value]]
        if deep:
            found = [(name.rstrip("."), part) for part, name in tree_of(module).items()]
        else:
            found = [(name, part) for name, part in _entries(module) if is_module(part)]
        return Seq([tuple_of(Const(name), part) if named else part for name, part in found])

    return submodules


def _apply(m: Machine, module: Instance, arguments: Arguments) -> Value:
    # Initialisers do the same to every layer of a kind, so a few of each show all that they do.
    seen: dict[Class, int] = {}
    node, function, start = m.node, arguments.first(), m.budget.steps
    is_needed_by_all = not isinstance(function, Function) or _sets_flags(function)
    for count, part in enumerate(reversed(tree_of(module))):
        seen[part.cls] = seen.get(part.cls, 0) + 1
        if m.budget.steps - start > limits.APPLY_STEPS * (count + limits.APPLY_GRACE):
            m.note_limit(SpentLimit.MODULES)
            break
        if seen[part.cls] <= 2 or is_needed_by_all:
            m.node = node
            m.call(function, Arguments([part]))
        else:
            m.note_guess()
    return module


def _sets_flags(function: Function) -> bool:
    names = names_in(function.scope.source, function.node)
    return any(
        each.endswith(("inplace", "requires_grad", "requires_grad_", ".eval", "_hook"))
        for each in names
    )


def compile_later(m: Machine, target: Value) -> Value:
    """Note that the target was given to a compiler. It still runs as it stands."""
    inner = target.function if isinstance(target, Bound) else target
    m.globals.compiled.add(inner.node if isinstance(inner, Function) else inner)
    return target


_SHARED = (
    *("parameters", "buffers", "named_parameters", "named_buffers"),
    *("state_dict", "load_state_dict", "zero_grad", "requires_grad_"),
)
MOVES = ("to", "cuda", "cpu", "float", "double", "half", "bfloat16", "share_memory", "type")
MODULE = native_class(
    "Module",
    {
        **{name: _shared(name) for name in _SHARED},
        **{name: _move(name) for name in MOVES},
        "__init__": nothing,
        "__call__": _call,
        "train": _set_mode(True),
        "eval": _set_mode(False),
        "register_buffer": _register(Role.BUFFER),
        "register_parameter": _register(Role.PARAMETER),
        "add_module": _register(None),
        "modules": _submodules(deep=True, named=False),
        "named_modules": _submodules(deep=True, named=True),
        "children": _submodules(deep=False, named=False),
        "named_children": _submodules(deep=False, named=True),
        "apply": _apply,
        "_get_name": lambda m, module, _: Const(module.cls.name),
        "compile": lambda m, module, _: compile_later(m, module),
        **hooks.MODULE_HOOKS,
    },
)
MODULE.members["training"] = TRUE
