"""Starting a run: building `self` and the arguments of a function whose caller is unseen."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from autofix import limits
from autofix.analysis.construction import configure
from autofix.analysis.entries import Entry, Mode
from autofix.analysis.site_statuses import storages_in
from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.trace import tensors_in
from autofix.domain.values import (
    NO_HINT,
    NONE,
    Arguments,
    Bound,
    Class,
    Const,
    Frame,
    Function,
    Instance,
    Kind,
    Namespace,
    NonTensor,
    Seq,
    Value,
)
from autofix.index.bindings import bindings, is_main_guard
from autofix.index.function_facts import top_level_parts
from autofix.index.inference_flags import is_for_inference
from autofix.index.mentions import last_name, mentions_in
from autofix.index.parametrization import listed_texts
from autofix.index.project import Project, module_path
from autofix.index.sites import names_in, nodes_in
from autofix.interpreter import calls, imports
from autofix.interpreter.classes import member_of, new_instance, own_member
from autofix.interpreter.conditions import choose_candidate
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Builtin
from autofix.interpreter.repeats import experience
from autofix.interpreter.rounds import further_rounds
from autofix.interpreter.state import SpentLimit
from autofix.libraries.pytorch.backward import FUNCTION, assume_backward
from autofix.libraries.pytorch.modules import is_module, nesting_of
from autofix.syntax.source import FunctionNode, Source, per_source

_PLAIN_ANNOTATIONS = {
    "int": Kind.NUMBER,
    "float": Kind.NUMBER,
    "bool": Kind.OTHER,
    "str": Kind.OTHER,
}


@dataclass
class Launch:
    m: Machine
    entry: Entry
    given: list[Value] = field(default_factory=list)
    """The entry's arguments. The caller can see whatever the entry does to them."""
    kept: list[Value] = field(default_factory=list)
    """The object that a method is called on."""
    results: list[Value] = field(default_factory=list)
    settings: list[Value] = field(default_factory=list)
    """The arguments that the method's object was built from."""
    began: int | None = None
    """When the entry was called."""
    has_built_module: bool = False

    def start(self) -> None:
        m, entry = self.m, self.entry
        for path, name in registered_names(m.project, entry):
            m.global_value(imports.namespace(m, module_path(path)), name)
        if entry.name is None:
            m.frame.variables["__name__"] = Const("__main__")
            m.execute(m.frame.source.tree.body)
            self.results += [value for value in m.frame.variables.values() if is_module(value)]
            return
        space = imports.namespace(m, module_path(entry.path))
        if space.frame is None or space.frame.source is not m.frame.source:
            space = imports.on_demand(space.module, m.frame.source)
            m.globals.namespaces[entry.path] = space
        target = m.global_value(space, entry.class_name or entry.name)
        if entry.class_name is None:
            if target is not None and (definition := self._definition(space)):
                self._call(target, definition)
        elif isinstance(target, Class) and target.inherits(FUNCTION):
            self._apply(target)
        elif isinstance(target, Class):
            self._run_method(target, entry.name)

    def is_whole(self) -> bool:
        m = self.m
        if m.nesting.is_later_call or not (m.autograd.backwards or m.log.spent[SpentLimit.STEPS]):
            return False
        foreign = {leaf.storage for leaf in m.autograd.leaves if leaf.is_foreign}
        is_trained = any(leaf.is_owned for leaf in m.autograd.leaves)
        return is_trained and foreign.isdisjoint(storages_in([*self.given, *self.settings]))

    def is_deep(self) -> bool:
        """Whether the entry's object is built like a whole network, and not like a part of one."""
        depths = (nesting_of(each) for each in self.kept if isinstance(each, Instance))
        return max(depths, default=0) >= limits.NESTING_OF_A_NETWORK

    def _definition(self, space: Namespace) -> Function | None:
        """The function as written, without its decorators."""
        source = self.m.frame.source
        for node in reversed(list(top_level_parts(source.tree.body))):
            if isinstance(node, FunctionNode) and node.name == self.entry.name:
                return Function(node, space.frame or Frame(source))
        return None

    def _apply(self, cls: Class) -> None:
        forward = member_of(self.m, cls, "forward")
        if isinstance(forward, Function):
            skip = int(not member_of(self.m, cls, "setup_context"))
            self._call(self.m.attribute(cls, "apply"), forward, skip)

    def _run_method(self, cls: Class, name: str) -> None:
        m, mode = self.m, self.entry.mode
        written = next((c for c in cls.mro if name in c.pending), None)
        node = written.pending[name] if written else None
        m.nesting.overlooks_guards = True
        receiver = _construct(m, self.entry, cls, self.settings)
        if is_module(receiver) and name != "__init__":
            _build_missing_parts(m, receiver, name)
        m.nesting.overlooks_guards = False
        self.results.append(receiver)
        self.kept.append(receiver)
        if name == "__init__":
            return
        if mode is Mode.FRAMEWORK and member_of(m, cls, "__entry__"):
            m.invoke(receiver, "__entry__")
            return
        if mode in (Mode.TRAIN, Mode.FRAMEWORK):
            _finish_construction(m, receiver, name)
        if isinstance(node, FunctionNode) and written and written.scope:
            definition = Function(node, written.scope, written)
            decorators = [getattr(each, "id", "") for each in node.decorator_list]
            is_property = any("property" in each for each in decorators)
            callee = Bound(definition, receiver) if is_property else m.attribute(receiver, name)
            self._call(callee, definition, int("staticmethod" not in decorators))
        elif mode is Mode.FORWARD:
            self._call_module(receiver)

    def _call_module(self, module: Value) -> None:
        m = self.m
        forward = member_of(m, module.cls, "forward") if isinstance(module, Instance) else None
        if not is_module(module) or not isinstance(forward, (Builtin, Function)):
            return
        self.began = m.time if self.began is None else self.began
        self.has_built_module = True
        if isinstance(forward, Function):
            arguments = _arguments(m, forward, skip=1, needs_grad=True)
        else:  # torch's own, as a Sequential's is
            arguments = Arguments([given := m.unknown()])
            m.autograd.make_leaf(given).is_assumed = True
        self.given += arguments.all()
        _backpropagate(m, m.call(module, arguments))

    def _call(self, callee: Value, definition: Function, skip: int = 0) -> None:
        m, mode = self.m, self.entry.mode
        m.entry_function = definition
        is_training = mode is Mode.TRAIN
        m.chooser.is_screening = mode is Mode.SCREEN
        # A trainer that is no module may call its whole loop `forward`.
        m.nesting.forwards = int(self.entry.name == "forward" and all(map(is_module, self.kept)))
        self.began = m.time
        start = before = len(m.autograd.backwards)

        def rounds() -> Iterator[object]:
            yield 0
            if is_training and skip and not self.entry.is_test:  # each test gets a new object
                yield 1
                yield from filter(None, further_rounds(m, start, before))

        for _ in rounds():
            before = len(m.autograd.backwards)
            arguments = _arguments(m, definition, skip=skip, needs_grad=not is_training)
            self.given += [*arguments.all(), *([arguments.spread] if arguments.spread else [])]
            m.time += 1
            m.nesting.iterations, m.node = [m.time], definition.node
            result = m.call(callee, arguments)
            self.results.append(result := m.collect(result) if hasattr(result, "push") else result)
            has_trained = mode is Mode.FRAMEWORK and len(m.autograd.backwards) > before
            if not (is_training or has_trained):
                _backpropagate(m, result)
            if not is_training and self.entry.name != "forward":
                self._use(result)
            has_loop = len(m.autograd.backwards) - before != 1 and _repeats_itself(m, before)
            if has_loop or (is_training and _is_whole_script(definition)):
                break
            m.nesting.is_later_call, m.nesting.repeats_since = True, experience(m)

    def _use(self, made: Value) -> None:
        """Call the closure or the layers that a factory gives."""
        m = self.m
        if isinstance(made, Function) and made.scope.enclosing is not None:
            self.given += (arguments := _arguments(m, made, skip=0, needs_grad=True)).all()
            assume_backward(m, m.call(made, arguments))
        elif made not in self.kept:
            self._call_module(made)


def registered_names(project: Project, entry: Entry) -> Iterator[tuple[str, str]]:
    """The definitions on the way to the goals that only a registry holds.

    Modules run on demand, so nothing else would ask for these.
    """
    for path in dict.fromkeys(path for path, _ in entry.goals if entry.via):
        source = project.source(path)
        if source is None or (path == entry.path and entry.name is None):
            continue
        for name in entry.via:
            binders = bindings(source).by_name.get(name, ())
            if any(getattr(each, "decorator_list", None) for each in binders):
                yield path, name


def _backpropagate(m: Machine, result: Value) -> None:
    if isinstance(result, Instance) and member_of(m, result.cls, "__losses__"):
        losses = m.invoke(result, "__losses__", m.unknown())
        result = Seq([result, *tensors_in(losses)])
    assume_backward(m, result)


def _construct(m: Machine, entry: Entry, cls: Class, settings: list[Value]) -> Instance:
    constructor = member_of(m, cls, "__init__")
    if isinstance(constructor, Function) and not constructor.scope.source.is_model:
        instance = new_instance(m, cls)
        arguments = _arguments(m, constructor, skip=1, needs_grad=False)
        configure(m, entry, cls, constructor, arguments)
        settings += arguments.all()
        m.node = constructor.node
        m.call(constructor, arguments.after(instance))
        source = constructor.scope.source
        for name in instance.attributes.keys() & _empty_slots(source, source.tree):
            if instance.attributes[name] is NONE:
                slot = instance.attributes[name] = Unknown(hash((instance.identity, name)))
                slot.hint = None
        return instance
    built = m.call(cls, Arguments([], is_open=True))
    return built if isinstance(built, Instance) else new_instance(m, cls)


@per_source
def _empty_slots(source: Source, tree: ast.Module) -> set[str]:
    """The attributes that their own file only ever sets to None, and so are set from outside."""
    empty, stores = set(), set()
    for node in nodes_in(tree):
        if type(node) is ast.Assign and getattr(node.value, "value", 0) is None:
            empty.update(node.targets)
        elif type(node) is ast.Attribute and type(node.ctx) is ast.Store:
            stores.update([node] if getattr(node.value, "id", "") == "self" else [])
    return {each.attr for each in stores & empty} - {each.attr for each in stores - empty}


def _build_missing_parts(m: Machine, module: Instance, entry_name: str) -> None:
    """Call the methods that give a module further parameters, as its user would have to."""
    for cls in (each for each in module.cls.mro if each.scope and not each.scope.source.is_model):
        assert cls.scope is not None
        for name, node in list(cls.pending.items()):
            missing = _parts_built_by(cls.scope.source, node) - module.attributes.keys()
            if missing and name not in (entry_name, "forward", "__init__"):
                method = own_member(m, cls, name)
                if isinstance(method, Function) and method is member_of(m, module.cls, name):
                    m.node = method.node
                    m.call_method(module, name, _arguments(m, method, skip=1, needs_grad=False))


@per_source
def _parts_built_by(source: Source, method: ast.stmt) -> set[str]:
    makers = _module_makers(source, source.tree)
    if not isinstance(method, FunctionNode) or makers.isdisjoint(names_in(source, method)):
        return set()
    return {
        target.attr
        for node in nodes_in(method)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
        if last_name(getattr(node.value.func, "value", node.value.func)) in makers
        for target in node.targets
        if isinstance(target, ast.Attribute) and last_name(target.value) == "self"
    }


@per_source
def _module_makers(source: Source, tree: ast.Module) -> set[str]:
    """The names that make modules: `nn`, and the file's own classes that have a `forward`."""
    classes = (each for each in tree.body if isinstance(each, ast.ClassDef))
    methods = ((cls.name, getattr(each, "name", "")) for cls in classes for each in cls.body)
    return {"nn", *(name for name, method in methods if method == "forward")}


def _finish_construction(m: Machine, receiver: Instance, entry_name: str) -> None:
    """Call the second method to which some classes leave their networks and optimizers."""
    if any(leaf.is_owned for leaf in m.autograd.leaves):
        return
    for cls in receiver.cls.mro:
        for name, node in list(cls.pending.items()):
            if name == entry_name or cls.scope is None or cls.scope.source.is_model:
                continue
            if _builds_an_optimizer(cls.scope.source, node):
                method = own_member(m, cls, name)
                if isinstance(method, Function) and method is member_of(m, receiver.cls, name):
                    m.call_method(receiver, name, _arguments(m, method, skip=1, needs_grad=False))


@per_source
def _builds_an_optimizer(source: Source, method: ast.stmt) -> bool:
    names = names_in(source, method)
    if ".backward" in names or names.isdisjoint((".parameters", "optim", ".optim")):
        return False
    return any(
        last_name(getattr(node.func, "value", node)) == "optim"
        if isinstance(node, ast.Call)
        else isinstance(node.targets[0], ast.Attribute) and ".parameters" in names_in(source, node)
        for node in nodes_in(method)
        if isinstance(node, (ast.Call, ast.Assign))
    )


def _is_whole_script(function: Function) -> bool:
    """Whether the function's script ends by calling it with no argument, and so adds nothing."""
    match function.scope.source.tree.body[-1]:
        case ast.If(body=[*_, ast.Expr(ast.Call(ast.Name(name), [], []))]) as last:
            uses = mentions_in(function.scope.source, [name])
            is_own = name == getattr(function.node, "name", "") and function.owner is None
            return is_own and is_main_guard(last) and len(uses) == 1
    return False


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
    if not needs_grad and m.entry_function is function:
        for given in tensors_in(Seq(arguments.all())):
            m.autograd.cuts.doubt(given)
    if needs_grad:
        tensors = [each for each in arguments.all() if isinstance(each, Tensor)]
        for position, tensor in enumerate(tensors):
            # Later arguments are as often masks and labels, so nothing is claimed on their account.
            is_sure = position == 0 or m.chooser.is_screening
            m.autograd.make_leaf(tensor, is_sure=is_sure).is_assumed = True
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
    if texts := listed_texts(function.node, parameter.arg):
        m.node = next(iter(texts.values()))
        return Const(choose_candidate(m, NonTensor(identity), {each: each for each in texts}))
    value = None if default is None else calls.default_value(m, function, default)
    if (
        isinstance(value, Const)
        and isinstance(value.value, bool)
        and is_for_inference(m.project, function.scope.source, parameter.arg, default=value.value)
    ):
        return value
    if isinstance(value, Const) and value.value is not None:
        is_number = isinstance(value.value, (int, float)) and not isinstance(value.value, bool)
        return NonTensor(identity, Kind.NUMBER if is_number else Kind.OTHER, value.value)
    if value is not None and not isinstance(value, Const):
        return value
    annotation = _dotted(parameter.annotation)
    if annotation in _PLAIN_ANNOTATIONS or annotation.endswith("ndarray"):
        return NonTensor(identity, _PLAIN_ANNOTATIONS.get(annotation, Kind.ARRAY))
    unknown = Unknown(identity)
    m.globals.given.add(identity)
    unknown.hint = NO_HINT if value is None else None
    unknown.is_tensor = value is None and annotation in ("Tensor", "torch.Tensor", "th.Tensor")
    return unknown
