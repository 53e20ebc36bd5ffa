"""Starting a run: building `self` and the arguments of a function whose caller is unseen."""

from __future__ import annotations

import ast
import re

from autofix.analysis.entries import Entry, Mode
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import (
    NO_HINT,
    NONE,
    Arguments,
    Class,
    Const,
    Frame,
    Function,
    Instance,
    Kind,
    NonTensor,
    Seq,
    Value,
)
from autofix.index.function_facts import text_of
from autofix.index.project import module_path
from autofix.interpreter import calls, imports
from autofix.interpreter.classes import member_of, new_instance, own_member
from autofix.interpreter.machine import Machine
from autofix.libraries.pytorch.backward import FUNCTION, assume_backward
from autofix.libraries.pytorch.modules import MODULE, is_module
from autofix.syntax.source import FunctionNode

_PLAIN_ANNOTATIONS = {
    "int": Kind.NUMBER,
    "float": Kind.NUMBER,
    "bool": Kind.OTHER,
    "str": Kind.OTHER,
}
_BUILDS_AN_OPTIMIZER = re.compile(r"self\.\w+\s*=.*\.parameters\(\)|optim\.\w+\(")


def launch(m: Machine, entry: Entry, exposed: list[Value], results: list[Value]) -> None:
    """Run an entry. Its caller can see `results`, and whatever it does to `exposed`."""
    if entry.name is None:
        _run_script(m, results)
        return
    space = imports.namespace(m, module_path(entry.path))
    if space.frame is None or space.frame.source is not m.frame.source:
        space = m.globals.namespaces[entry.path] = imports.on_demand(space.module, m.frame.source)
    target = m.global_value(space, entry.class_name or entry.name)
    if entry.class_name is None:
        if target is not None:
            _call(m, entry, target, _definition(m, entry), exposed, results)
    elif isinstance(target, Class) and not target.inherits(FUNCTION):
        _run_method(m, entry, target, exposed, results)


def _run_script(m: Machine, results: list[Value]) -> None:
    frame = m.frame
    frame.variables["__name__"] = Const("__main__")
    m.execute(frame.source.tree.body)
    results += [value for value in frame.variables.values() if is_module(value)]


def _definition(m: Machine, entry: Entry) -> Function | None:
    """The function as written, without its decorators."""
    for node in ast.iter_child_nodes(m.frame.source.tree):
        if isinstance(node, FunctionNode) and node.name == entry.name:
            space = imports.namespace(m, module_path(entry.path))
            return Function(node, space.frame or Frame(m.frame.source))
    return None


def _run_method(
    m: Machine, entry: Entry, cls: Class, exposed: list[Value], results: list[Value]
) -> None:
    assert entry.name is not None
    written = next((c for c in cls.mro if entry.name in c.pending), None)
    node = written.pending[entry.name] if written else None
    if entry.mode is Mode.FORWARD and written is None and not cls.inherits(MODULE):
        return
    receiver = _construct(m, cls)
    results.append(receiver)
    if entry.name == "__init__":
        return
    if entry.mode is Mode.FRAMEWORK and member_of(m, cls, "__entry__"):
        m.invoke(receiver, "__entry__")
        return
    if (
        entry.name == "__call__"
        and not is_module(receiver)
        and "loss" not in cls.name.lower()
        and entry.mode is Mode.FORWARD
    ):
        return
    if entry.mode is not Mode.FORWARD:
        _finish_construction(m, receiver, entry.name)
    if isinstance(node, FunctionNode) and written and written.scope:
        definition = Function(node, written.scope, written)
        _call(m, entry, m.attribute(receiver, entry.name), definition, exposed, results)
    elif entry.mode is Mode.FORWARD and isinstance(receiver.state, Seq):
        exposed.append(given := m.unknown())  # a subclass of Sequential
        m.autograd.make_leaf(given).is_assumed = True
        assume_backward(m, m.call(receiver, Arguments([given])))


def _construct(m: Machine, cls: Class) -> Instance:
    constructor = member_of(m, cls, "__init__")
    if isinstance(constructor, Function) and not constructor.scope.source.is_model:
        instance = new_instance(m, cls)
        arguments = _arguments(m, constructor, skip=1, needs_grad=False)
        m.node = constructor.node
        m.call(constructor, arguments.after(instance))
        _open_empty_slots(m, instance, constructor.scope.source.text)
        return instance
    built = m.call(cls, Arguments([], is_open=True))
    return built if isinstance(built, Instance) else new_instance(m, cls)


def _open_empty_slots(m: Machine, instance: Instance, text: str) -> None:
    """An attribute that its own file only ever sets to None is set from outside."""
    for name, value in instance.attributes.items():
        if value is NONE and 0 < text.count(f"self.{name} = None") == text.count(f"self.{name} ="):
            slot = instance.attributes[name] = m.unknown(name)
            slot.hint = None


def _finish_construction(m: Machine, receiver: Instance, entry_name: str) -> None:
    """Some classes leave their networks and optimizers to a second method."""
    if any(leaf.is_owned for leaf in m.autograd.leaves):
        return
    for cls in receiver.cls.mro:
        for name, node in list(cls.pending.items()):
            if name == entry_name or cls.scope is None or cls.scope.source.is_model:
                continue
            text = text_of(cls.scope.source, node)
            if "backward" not in text and _BUILDS_AN_OPTIMIZER.search(text):
                method = own_member(m, cls, name)
                if isinstance(method, Function) and method is member_of(m, receiver.cls, name):
                    m.call_method(receiver, name, _arguments(m, method, skip=1, needs_grad=False))


def _call(
    m: Machine,
    entry: Entry,
    callee: Value,
    definition: Function | None,
    exposed: list[Value],
    results: list[Value],
) -> None:
    if definition is None:
        return
    m.entry_function = definition
    decorators = [
        getattr(each, "id", "") for each in getattr(definition.node, "decorator_list", [])
    ]
    skip = int(entry.class_name is not None and "staticmethod" not in decorators)
    is_training = entry.mode is Mode.TRAIN
    m.chooser.takes_unknowns_for_tensors = entry.mode is Mode.SCREEN
    m.nesting.forwards = int(entry.name == "forward")
    for _ in range(2 if is_training and skip else 1):
        before = len(m.autograd.backwards)
        arguments = _arguments(m, definition, skip=skip, needs_grad=not is_training)
        if entry.mode is Mode.SCREEN:
            _take_for_tensors(arguments)
        exposed += arguments.all()
        m.time += 1
        m.nesting.iterations, m.node = [m.time], definition.node
        result = m.call(callee, arguments)
        results.append(m.collect(result) if hasattr(result, "push") else result)
        if not is_training:
            assume_backward(m, result)
        if len(m.autograd.backwards) - before != 1 and _repeats_itself(m, before):
            break


def _take_for_tensors(arguments: Arguments) -> None:
    """A screen must not miss anything, so every argument may need a gradient."""
    for value in arguments.all():
        if isinstance(value, Tensor) and (node := value.node) is not None:
            node.is_sure = True


def _repeats_itself(m: Machine, since: int) -> bool:
    """Whether the function holds the training loop, rather than being one round of it."""
    points = [
        tuple(node for _, node in each.point.stack()) for each in m.autograd.backwards[since:]
    ]
    return not points or len(points) > 2 * len(set(points))


def _arguments(m: Machine, function: Function, *, skip: int, needs_grad: bool) -> Arguments:
    signature = function.node.args
    ordered = signature.posonlyargs + signature.args
    defaults: list[ast.expr | None] = [None] * (len(ordered) - len(signature.defaults))
    parameters = list(zip(ordered, [*defaults, *signature.defaults], strict=True))[skip:]
    values = [_argument(m, function, parameter, default) for parameter, default in parameters]
    named = {
        parameter.arg: _argument(m, function, parameter, default)
        for parameter, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
    }
    arguments = Arguments(values, named, is_open=True)
    if signature.vararg and not values:
        arguments.spread = m.unknown("arguments")
    if needs_grad:
        tensors = [each for each in arguments.all() if isinstance(each, Tensor)]
        for position, tensor in enumerate(tensors):
            # Later arguments are as often masks and labels, so nothing is claimed on their account.
            m.autograd.make_leaf(tensor, is_sure=position == 0).is_assumed = True
    return arguments


def _dotted(node: ast.expr | None) -> str:
    """The name of a plain type, or of the last alternative of a union."""
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.BinOp):
        return f"| {_dotted(node.right)}"
    return getattr(node, "id", "")


def _argument(
    m: Machine, function: Function, parameter: ast.arg, default: ast.expr | None
) -> Value:
    identity = m.unique(hash(parameter.arg))
    value = None if default is None else calls.default_value(m, function, default)
    if isinstance(value, Const) and value.value is not None:
        is_number = isinstance(value.value, (int, float)) and not isinstance(value.value, bool)
        return NonTensor(identity, Kind.NUMBER if is_number else Kind.OTHER, value.value)
    if value is not None and not isinstance(value, Const):
        return value
    annotation = _dotted(parameter.annotation)
    if annotation in _PLAIN_ANNOTATIONS or annotation.endswith("ndarray"):
        return NonTensor(identity, _PLAIN_ANNOTATIONS.get(annotation, Kind.ARRAY))
    unknown = Unknown(identity)
    unknown.hint = NO_HINT if value is None else None
    unknown.is_tensor = value is None and annotation in ("Tensor", "torch.Tensor", "th.Tensor")
    return unknown
