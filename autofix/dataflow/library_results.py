"""What a call outside the project returns: torch, the built-in functions, and the frameworks.

The points-to analysis asks here when it cannot enter a callee. `nn.Linear(3, 3)` makes a LAYER,
`net.parameters()` gives the WEIGHTS of `net`, and `h.view(-1)` may be the tensor `h` itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from autofix.dataflow.arguments import enter, results
from autofix.dataflow.classes import is_module_class
from autofix.dataflow.containers import (
    ADDS_MANY,
    ADDS_ONE,
    LAYER_CONTAINERS,
    elements,
    is_container,
    items,
    layer_name,
)
from autofix.dataflow.fields import (
    DETACHED,
    HOLDER_PACKAGES,
    LISTS_MODULES,
    LISTS_WEIGHTS,
    RETURNS_MODULE,
    attribute,
    is_data,
    objects_of,
    stores_of,
)
from autofix.dataflow.instructions import Instruction, Label
from autofix.dataflow.library import (
    AVERAGED_MODEL,
    COMPILE,
    FRAMEWORK_SETUP,
    FRAMEWORKS,
    NAMED_TUPLE,
    PARTIAL,
    PICKS,
    PLAIN_DECORATORS,
    SEQUENCES,
    WRAPPERS,
    is_plain_decorator,
    layer_returns_input,
    op_named,
    returns_any_operand,
    returns_input,
    tensor_method,
)
from autofix.dataflow.pointees import (
    ANYTHING,
    DATA,
    NONE,
    NUMBER,
    TENSORS,
    TEXT,
    UNSEEN,
    CallContext,
    Placed,
    Pointee,
    PointeeKind,
)
from autofix.dataflow.program import Program
from autofix.index.packages import ARRAY_LIBRARIES
from autofix.libraries import op_traits, tables
from autofix.libraries.tables import Spec

_MAPPINGS = ("builtins.dict", "collections.OrderedDict")
_NUMBERS = frozenset(
    f"builtins.{name}" for name in ("bool", "float", "hasattr", "int", "isinstance", "len", "round")
)
_TEXTS = ("builtins.str", "builtins.repr", "builtins.format", "builtins.input")
_DATA = ("builtins.range", "builtins.slice", "torch.device", "torch.Size", "tqdm.trange")
_NO_DATA = TENSORS | {PointeeKind.FUNCTION, PointeeKind.INSTANCE, PointeeKind.LAYER}
_OPTIONS = ("dropout", "dropout_p", "fused", "inplace", "max_norm", "out")
"""The keywords that make a call write, draw random numbers, or escape torch's check."""


class LibraryCall:
    """One call, in one context. Each method yields what a kind of callee may return."""

    def __init__(self, program: Program, call: Instruction, context: CallContext | None) -> None:
        self._program, self._call, self._context = program, call, context

    def _made(self, kind: PointeeKind, name: str = "", parent: Pointee | None = None) -> Pointee:
        return Pointee(kind, name, self._call, self._context, parent)

    def _argument(self, position: int, *keywords: str) -> tuple[Pointee, ...]:
        value = self._call.argument(position, *keywords)
        if value is None:
            is_spread = any(isinstance(each, Label) for each in self._call.labels)
            return (ANYTHING,) if is_spread else ()
        return self._program.points_to(value, self._context)

    def _arguments(self) -> Iterator[Pointee]:
        return objects_of(
            self._program, (Placed(e, self._context) for e in self._call.operands[1:])
        )

    def of(self, callee: Pointee) -> Iterable[Pointee]:
        if callee.kind is PointeeKind.IMPORTED:
            return self._of_function(callee.name)
        if callee.kind is PointeeKind.MEMBER and callee.parent:
            return self._of_method(callee.parent, callee.name)
        if layer := layer_name(self._program, callee):
            spec = tables.layer(layer)
            if spec is not None and spec.returns in ("pair", "lstm"):
                return [self._made(PointeeKind.CONTAINER, "tuple of tensors")]
            given = self._argument(0, "input") if spec and layer_returns_input(spec) else ()
            return [*(e for e in given if e.kind in TENSORS), self._made(PointeeKind.TENSOR)]
        if callee.kind is PointeeKind.OUTSIDE and is_plain_decorator(callee.name):
            return self._argument(0)
        if callee.kind is PointeeKind.OUTSIDE and callee.name == NAMED_TUPLE:
            return [self._made(PointeeKind.CONTAINER, "tuple of fields")]
        if callee.kind is PointeeKind.ARRAY:
            return [NUMBER if self._call.name == "item" else callee]
        if callee.kind in (PointeeKind.TEXT, PointeeKind.DATA, PointeeKind.NUMBER):
            return [DATA]
        return [] if callee == NONE else [self._outside(callee)]

    def _outside(self, callee: Pointee) -> Pointee:
        """The result of unseen code, named after the outside function that the callee came from."""
        name = callee.root.name if callee.root.kind is PointeeKind.OUTSIDE else ""
        # What a partial returns is no partial.
        return self._made(PointeeKind.OUTSIDE, "functools" if name == PARTIAL else name)

    def _of_function(self, dotted: str) -> Iterable[Pointee]:
        program, package, last = self._program, dotted.partition(".")[0], dotted.rpartition(".")[2]
        if package in ("torch", "einops") and (found := self._of_torch(dotted, last)) is not None:
            return found
        if dotted in SEQUENCES:
            return self._sequence()
        if dotted in _MAPPINGS or dotted in ("builtins.zip", "builtins.enumerate"):
            return [self._made(PointeeKind.CONTAINER, "dict" if dotted in _MAPPINGS else last)]
        if dotted in PICKS:
            members = elements(program, self._argument(0))
            if self._call.argument(1) is None:
                return members
            return [*self._arguments(), *members] if last == "next" else list(self._arguments())
        if dotted in ("builtins.sum", "builtins.abs", "builtins.pow"):
            return [*self._argument(1, "start"), NUMBER, self._made(PointeeKind.TENSOR)]
        if dotted in _NUMBERS or package == "math":
            return [NUMBER]
        if dotted in _TEXTS or dotted in _DATA or dotted == "builtins.print":
            return [TEXT if dotted in _TEXTS else DATA]
        if dotted == "builtins.getattr":
            return self._of_getattr()
        if dotted == "builtins.type":
            return [each.parent or ANYTHING for each in self._argument(0)]
        if dotted in ("copy.deepcopy", AVERAGED_MODEL):
            given = self._argument(0, "model")
            return [
                each if is_data(each) else each._replace(copied_by=self._call) for each in given
            ]
        if dotted == PARTIAL:
            return self._partial()
        if dotted == "copy.copy" or (
            dotted.startswith(PLAIN_DECORATORS) and self._is_decorating(last)
        ):
            return self._argument(0)
        if package in ARRAY_LIBRARIES and last not in ("default_rng", "RandomState"):
            return [self._made(PointeeKind.ARRAY)]
        if package in HOLDER_PACKAGES and any(e.root.kind in _NO_DATA for e in self._arguments()):
            return [self._made(PointeeKind.OUTSIDE, dotted), ANYTHING]
        return [self._made(PointeeKind.OUTSIDE, dotted)]

    def _partial(self) -> Iterator[Pointee]:
        """The result of `partial`: an outside function itself, unless a bound option matters."""
        labels = self._call.labels[1:]
        is_plain = all(isinstance(each, str) and each not in _OPTIONS for each in labels)
        for each in self._argument(0):
            is_same = is_plain and each.kind is PointeeKind.IMPORTED
            yield each if is_same else self._made(PointeeKind.OUTSIDE, PARTIAL)

    def _is_decorating(self, name: str) -> bool:
        given = self._argument(0)
        return name != "wraps" and any(each.kind is PointeeKind.FUNCTION for each in given)

    def _sequence(self) -> Iterator[Pointee]:
        weights = [each for each in self._arguments() if each.kind is PointeeKind.WEIGHTS]
        others = (
            e
            for e in self._arguments()
            if e.kind not in (PointeeKind.WEIGHTS, PointeeKind.FUNCTION)
        )
        yield from weights
        if not self._call.labels or any(True for _ in others):
            yield self._made(PointeeKind.CONTAINER, "list")

    def _of_getattr(self) -> Iterator[Pointee]:
        name = self._call.argument(1)
        if self._call.argument(2):
            yield from self._argument(2)
        for owner in self._argument(0):
            if name is not None and isinstance(name.literal, str):
                yield from attribute(self._program, owner, name.literal)
            elif owner.kind is PointeeKind.IMPORTED:
                yield self._made(PointeeKind.OUTSIDE, owner.name)
            elif computed := stores_of(self._program, owner, ""):
                yield from objects_of(self._program, computed)
            else:
                yield owner.member("") if owner.kind in UNSEEN else ANYTHING

    def _of_torch(self, dotted: str, last: str) -> Iterable[Pointee] | None:
        if dotted.startswith("torch.nn.") and (tables.layer(last) or last in LAYER_CONTAINERS):
            return [self._made(PointeeKind.LAYER, last)]
        if (
            dotted.startswith("torch.optim.")
            and "lr_scheduler" not in dotted
            and "swa" not in dotted
        ):
            return [self._made(PointeeKind.OPTIMIZER, last)]
        flag = self._call.argument(-1, "requires_grad")
        if last == "Parameter" or (flag is not None and flag.literal is not False):
            return [self._made(PointeeKind.LEAF)]
        if dotted == COMPILE and all(
            e != "model" and isinstance(e, str) for e in self._call.labels
        ):
            return None  # `torch.compile(mode=...)` returns a decorator.
        if last in WRAPPERS and self._call.labels:
            return self._argument(0, "module", "model")
        if spec := op_named(dotted):
            return self._of_op(spec, lambda: self._argument(0, "input", "data", "tensor"))
        if dotted == "torch.autograd.grad":
            return [self._made(PointeeKind.CONTAINER, "tuple of tensors")]
        if dotted.startswith(("torch.nn.functional.", "torch.nn.utils.clip_grad")):
            return [self._made(PointeeKind.TENSOR)]
        return None

    def _of_op(self, spec: Spec, first: Callable[[], Iterable[Pointee]]) -> Iterator[Pointee]:
        if spec.returns == "python":
            yield self._made(PointeeKind.ARRAY) if spec.name == "numpy" else DATA
        else:
            is_detached = spec.stem == "detach"
            kind = PointeeKind.LEAF if spec.stem == "requires_grad_" else PointeeKind.TENSOR
            is_alias = returns_input(spec, self._call)
            given = [*first()] if is_alias else []
            if is_alias and returns_any_operand(spec):
                arguments = [*self._arguments()]
                lists = [each for each in arguments if each.kind is PointeeKind.CONTAINER]
                given += (*arguments, *elements(self._program, lists))
            bases = (each for each in given if each.kind in TENSORS)
            yield from (e._replace(name=DETACHED) if is_detached else e for e in bases)
            yield self._made(kind, DETACHED if is_detached else "")

    def _of_method(self, owner: Pointee, name: str) -> Iterable[Pointee]:
        program, kind = self._program, owner.kind
        is_module = kind is PointeeKind.LAYER or (
            kind is PointeeKind.INSTANCE and owner.parent and is_module_class(program, owner.parent)
        )
        if (is_module or kind in UNSEEN) and (found := self._of_module(owner, name)) is not None:
            return found
        if is_container(program, owner) or kind is PointeeKind.WEIGHTS:
            return self._of_container(owner, name)
        if kind is PointeeKind.OPTIMIZER:
            return [Pointee(PointeeKind.WEIGHTS, parent=owner) if name == "state_dict" else NONE]
        root = owner.root
        if (
            root.kind is PointeeKind.OUTSIDE
            and root.name.startswith(FRAMEWORKS)
            and name in FRAMEWORK_SETUP
        ):
            if len(self._call.labels) == 1:
                return self._argument(0)
            return [self._made(PointeeKind.CONTAINER, "tuple of arguments")]
        spec = tensor_method(self._call, owner)
        if spec and (kind in TENSORS or name not in op_traits.SHARED_WITH_NUMPY):
            return self._of_op(spec, lambda: [owner])
        return [self._outside(owner)]

    def _of_module(self, module: Pointee, name: str) -> Iterable[Pointee] | None:
        if name in RETURNS_MODULE and not (module.kind in UNSEEN and name in ("apply", "float")):
            return [module]
        if name in LISTS_WEIGHTS:
            return [Pointee(PointeeKind.WEIGHTS, parent=module)]
        if name in LISTS_MODULES and module.kind not in UNSEEN:
            listed = self._made(PointeeKind.CONTAINER, name.removeprefix("named_"), module)
            return [self._made(PointeeKind.CONTAINER, "named", listed) if "_" in name else listed]
        if name == "optimizers" and module.kind is PointeeKind.INSTANCE:
            return self._configured_optimizers(module)
        if name == "forward" and layer_name(self._program, module):
            return self.of(module)
        return None

    def _configured_optimizers(self, module: Pointee) -> Iterator[Pointee]:
        """The result of Lightning's `optimizers()`: one or a list, without the schedulers."""
        program = self._program
        for method in attribute(program, module, "configure_optimizers"):
            if method.kind is not PointeeKind.FUNCTION:
                yield ANYTHING
                continue
            for result in results(program, enter(program, method, None, None)):
                lists = [e for e in items(program, [result], 0) if e.kind is PointeeKind.CONTAINER]
                if result.name == "dict":
                    yield from items(program, [result], "optimizer")
                    continue
                if any(each.name == "dict" for each in lists):
                    yield ANYTHING
                for each in lists or [result]:
                    is_list = each.kind is PointeeKind.CONTAINER
                    if is_list and each.site and len(each.site.operands) == 1:
                        yield from items(program, [each])
                    else:
                        yield each

    def _of_container(self, container: Pointee, name: str) -> Iterable[Pointee]:
        if container.kind is PointeeKind.WEIGHTS:
            return [container]
        if name in ("pop", "popleft", "get", "setdefault"):
            key = self._call.argument(0)
            literal = key.literal if key and isinstance(key.literal, str) else Label.ANY
            default: tuple[Pointee, ...] = (NONE,) if name == "get" else ()
            if self._call.argument(1):
                default = self._argument(1)
            return [*items(self._program, [container], literal), *default]
        if name == "items":
            return [self._made(PointeeKind.CONTAINER, name, container)]
        if name in ("values", "copy"):
            is_dict = name == "copy" and container.name == "dict"
            return [self._made(PointeeKind.CONTAINER, "dict" if is_dict else "list")]
        if name in (*ADDS_ONE, *ADDS_MANY):
            return [container] if container.kind is not PointeeKind.CONTAINER else [NONE]
        return [DATA] if name in ("keys", "index", "count", "clear", "sort") else [ANYTHING]
