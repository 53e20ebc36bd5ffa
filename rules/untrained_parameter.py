"""A part of a model gets gradients, but no optimizer holds it."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from itertools import chain, count

from autofix.analysis.hazards import Hazard
from autofix.analysis.observation import Observation, leaves_behind, parting
from autofix.analysis.stacks import StackEntry, stack_entries
from autofix.domain.autograd import leaves_of
from autofix.domain.graph import Backward, Leaf, Node, consumers_first, point_of
from autofix.domain.storage import Role
from autofix.domain.tensors import Tensor
from autofix.domain.values import Dict, Frame, Instance, ProgramPoint, Seq, Value, likely
from autofix.index.ingredients import ingredients
from autofix.index.mentions import imported_name, last_name, mentions_in
from autofix.index.scopes import local_names
from autofix.index.sites import names_in, nodes_in
from autofix.libraries.pytorch.modules import is_module, tree_of
from autofix.libraries.pytorch.ops import dtype_named, is_cast
from autofix.repair import lost_parameter
from autofix.repair.blocks import common_block, may_cross
from autofix.repair.candidates import Candidate, RepairContext, edits_of, retraining
from autofix.rewrite import statements
from autofix.rewrite.edits import Edit, replace
from autofix.rule import SECOND_TIME, Explanation, Rule
from autofix.syntax.source import FunctionNode, Located, Source

PAGE = """\
## The bug

A layer or a parameter is used in `forward`, and `model.parameters()` did not hand it to the
optimizer.

```python
self.blocks = [nn.Linear(8, 8) for _ in range(4)]  # a plain list: parameters() skips it
self.gain = nn.Parameter(torch.ones(8)).cuda()  # a plain tensor, once it has been moved
```

## Why

`parameters()` finds only the modules and `Parameter`s that are attributes of the model at the time
of the call. So the following never learn, and most are missing from the `state_dict` too:

- layers in a plain list or dictionary;
- layers built in `forward`, which are new at each call;
- layers put in after the optimizer was made;
- a `Parameter` that is scaled, cast or moved afterwards. `.to(device)` does no harm on a CPU, which
  hides the bug.

A list that is registered in another way, or that has its own optimizer, is left alone.

## The repair

Use `nn.ModuleList` or `nn.ModuleDict`, build the layer in `__init__`, make the optimizer last, or
convert inside `nn.Parameter(...)`.

For `self.scale = torch.exp(nn.Parameter(x))`, the fix stores the parameter as `self.log_scale`, and
replaces each use of `self.scale` with `self.log_scale.exp()`. If code outside the class may read
`scale`, it becomes a property. If any code assigns to it, there is no fix.

## The wrong cure

Moving each listed layer to the GPU by hand, or detaching a scaled parameter, makes the program run.
Those weights still do not learn.

## When the repair is unsafe

Always. More weights learn, and the `state_dict` gains keys, so old checkpoints need `strict=False`.
"""
_NO_PARAMETERS, _NO_LEAF = (
    "optimizer got an empty parameter list",
    "can't optimize a non-leaf Tensor",
)
_ERRORS = {"empty": _NO_PARAMETERS, "refused": _NO_LEAF, "scaled": SECOND_TIME}
_LISTED = (
    "the layers in this plain container never learn",
    "`parameters()` does not look into lists and dictionaries, so no optimizer holds them.",
    "Keep them in an `nn.ModuleList` or an `nn.ModuleDict`.",
)
_CONVERTED = (
    "the result is a plain tensor and not a Parameter, so it never learns",
    "Only what `nn.Parameter` returns is registered, and a scaled, cast or moved copy is not.",
    "Call `nn.Parameter` last, on the finished data. Apply any function of it in `forward`.",
)
_TEXTS = {
    **dict.fromkeys(("listed", "empty"), _LISTED),
    **dict.fromkeys(("converted", "scaled", "refused"), _CONVERTED),
    "rebuilt": (
        "this builds a new layer at every call, so it never learns",
        "Each call starts from fresh weights, which no optimizer holds.",
        "Build it once, in `__init__`.",
    ),
    "late": (
        "this module is added after the optimizer was made, so it never learns",
        "An optimizer holds only the parameters that it was created with.",
        "Make the optimizer after the last change to the model.",
    ),
}
_REGISTERS = ("setattr", "__setattr__", "add_module", "register_module", "register_parameter")
_CONTAINERS = ("Sequential", "ModuleList", "ModuleDict", "ParameterList", "ParameterDict")
_NEW_KEYS = "They then learn, and the `state_dict` gains their keys."


class UntrainedParameter(Rule):
    name = "untrained-parameter"
    summary = "A part of a model gets gradients, but no optimizer holds it."
    page = PAGE
    warns = True
    outranks = ("graph-reused", "stored-graph")

    def detect(self, run: Observation) -> Iterator[Hazard]:
        for form, blamed, related, backward in (*_left_out(run), *_converted(run)):
            yield from run.hazard(
                self.name,
                blamed,
                form=form,
                backward=point_of(backward),
                related=related,
                is_silent=form not in _ERRORS,
                rests_on_callers=form in ("listed", "late"),
            )

    def explain(self, hazard: Hazard) -> Explanation:
        message, why, advice = _TEXTS[hazard.form]
        error = _ERRORS.get(hazard.form)
        label = "its weights get gradients here, but no optimizer applies them"
        return Explanation(message, why, error, advice, backward=label)

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        if located := context.locate(context.hazard.blame):
            form, (source, node) = context.hazard.form, located
            if form == "late":
                yield from _optimizer_last(context.related())
            elif form == "rebuilt":
                yield from _build_once(source, node)
            elif form == "refused":
                yield from lost_parameter.wrap_last(source, node)
            elif _TEXTS[form] is _CONVERTED:
                yield from lost_parameter.repairs(context.project, source, node)
            elif context.hazard.related:  # a ModuleDict takes only strings for keys
                yield from _register(source, node)


_Place = ProgramPoint | StackEntry
_Fault = tuple[str, _Place, list[_Place], Backward | None]


def _left_out(run: Observation) -> Iterator[_Fault]:
    m = run.machine
    used = {leaf for each in run.passes for leaf in each.used}
    idle = {
        leaf: backward
        for backward in run.passes
        if backward in m.autograd.stepped
        for leaf in backward.gradients
        if not (leaf in used or leaf.is_owned or leaf.is_foreign or leaf.is_assumed)
        if leaf.storage.role is Role.PARAMETER and leaf.node
    }
    for model, asked in m.journal.listed.items() if idle else ():
        given = _given_whole(run, model, asked)
        if given is None:
            continue
        tree = tree_of(model)
        registered = {leaf for part in tree for leaf in _leaves_in(part)}
        for leaf in idle.keys() - registered:
            yield from _unregistered(leaf, tree, idle[leaf], has_others=bool(registered))
        for leaf in idle.keys() & registered:
            shared = (
                leaf.node and leaf.node.point.time > given.time and parting(leaf.node.point, given)
            )
            if shared and not _may_be_added(run, given) and not _follows_another(leaf, idle[leaf]):
                is_lazy = leaf.node and any(
                    f.name == "forward" for f, _ in stack_entries(leaf.node.point)
                )
                yield (
                    "late",
                    leaf.node.point if is_lazy and leaf.node else shared[0],
                    [*shared],
                    idle[leaf],
                )


def _follows_another(leaf: Leaf, backward: Backward) -> bool:
    """A target network is a copy of one that learns, or is written by hand as training goes on."""
    is_copy = leaf.node is not None and last_name(leaf.node.point.node) == "deepcopy"
    return is_copy or any(each.point.time > backward.point.time for each in leaf.storage.writes)


def _may_be_added(run: Observation, given: ProgramPoint) -> bool:
    """To the optimizer, by a statement that this run has passed by."""
    log = run.machine.log
    return any(run.unrun(["add_param_group"], given)) or any(
        source.function(node) in log.functions and source.statement(node) not in log.statements
        for source in set(log.functions.values())
        if not source.is_model
        for node in (*mentions_in(source, ["add_param_group"]), *_lists_of_groups(source))
    )


def _lists_of_groups(source: Source) -> list[ast.AST]:
    """Each `["params"]`, in a file that deals with an optimizer's groups."""
    keys = mentions_in(source, ["params"]) if mentions_in(source, ["param_groups"]) else []
    return [
        key
        for key in keys
        if isinstance(key, ast.Constant) and isinstance(source.parents[key], ast.Subscript)
    ]


def _given_whole(
    run: Observation, model: Instance, asked: list[ProgramPoint]
) -> ProgramPoint | None:
    """Where all that the model then had went to an optimizer."""
    built = run.machine.autograd.optimizers.values()
    for point in reversed(asked):
        made = min((each for each in built if each.time > point.time), key=_time, default=None)
        had = [
            leaf
            for part in tree_of(model)
            for leaf in _leaves_in(part)
            if leaf.requires_grad and leaf.node and leaf.node.point.time < point.time
        ]
        is_argument = made and point.node in nodes_in(made.node)
        if made and (is_argument or had) and all(leaf.is_owned for leaf in had):
            return made
    return None


def _time(point: ProgramPoint) -> int:
    return point.time


def _leaves_in(module: Instance) -> list[Leaf]:
    held = [*module.attributes.values(), *getattr(module.state, "items", ())]
    return leaves_of(e for e in held if isinstance(e, Tensor) and e.storage.role is Role.PARAMETER)


def _unregistered(
    leaf: Leaf, tree: Collection[Instance], backward: Backward, *, has_others: bool
) -> Iterator[_Fault]:
    assert leaf.node is not None
    made = leaf.node.point
    if any(frame.source.is_model for frame, _ in made.stack() if frame.name == "__init__"):
        return  # a library's network, which may be pretrained and meant to stay so
    for frame, node in reversed(stack_entries(made)):
        owner = frame.variables.get("self")
        if not isinstance(owner, Instance) or owner not in tree:
            continue
        for name, value in owner.attributes.items():
            if isinstance(value, Seq | Dict) and _holds(value, leaf):
                if (made_at := _container(frame, name)) and not _may_register(frame, name):
                    keys = [key for key, _ in getattr(value, "entries", {}).values()]
                    has_text_keys = all(isinstance(likely(each), str) for each in keys)
                    place = frame, made_at
                    yield (
                        "listed" if has_others else "empty",
                        place,
                        [place] * has_text_keys,
                        backward,
                    )
                return
        is_in_forward = any(each.name == "forward" for each, _ in stack_entries(made))
        is_untouched = leaf.storage.whole == leaf.storage.shape and not leaf.storage.writes
        if is_in_forward and is_untouched and last_name(made.node) != "Parameter":
            yield "rebuilt", (frame, node), [], backward
        return


def _holds(container: Value, leaf: Leaf) -> bool:
    if isinstance(container, Seq | Dict):
        members = container.items if isinstance(container, Seq) else container.members()
        return any(_holds(each, leaf) for each in members)
    if isinstance(container, Instance) and is_module(container):
        return any(leaf in _leaves_in(part) for part in tree_of(container))
    return isinstance(container, Tensor) and container.history.leaf is leaf


def _may_register(frame: Frame, name: str) -> bool:
    """By a computed name, which a run may take for the same in each round, or on another path."""
    owner = frame.source.parents[frame.definition] if frame.definition else frame.source.tree
    calls = (each for each in nodes_in(owner) if isinstance(each, ast.Call))
    return any(
        last_name(each) in _REGISTERS
        or (last_name(each) in _CONTAINERS and f".{name}" in names_in(frame.source, each))
        for each in calls
    )


def _container(frame: Frame, name: str) -> Located | None:
    """The value that a method gives the attribute. One module in brackets is hidden on purpose."""
    for node in nodes_in(frame.definition) if frame.definition else ():
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if ast.unparse(target) == f"self.{name}":
                is_grown = ".append" in names_in(frame.source, frame.definition or node)
                return (
                    None
                    if len(getattr(node.value, "elts", ())) == 1 and not is_grown
                    else node.value
                )
    return None


def _converted(run: Observation) -> Iterator[_Fault]:
    """A parameter that is the operand of something, in the statement that makes it."""
    m = run.machine
    reached = {leaf: each for each in m.autograd.backwards for leaf in each.gradients}
    refused = leaves_behind(node for _, each in m.journal.refused if (node := each.node))
    for leaf in reached.keys() | refused:
        made = leaf.node.point if leaf.node and leaf.storage.role is Role.PARAMETER else None
        if made is None or made.frame.source.is_model or last_name(made.node) != "Parameter":
            continue
        source, outer = made.frame.source, _conversion(made.frame.source, made.node)
        statement = source.statement(made.node)
        if outer is None or not isinstance(statement, ast.Assign) or made.frame.name == "forward":
            continue
        is_attribute = ast.unparse(statement.targets[0]).startswith("self.")
        backward = reached[leaf] if leaf in reached and not reached[leaf].is_assumed else None
        if leaf in refused or (leaf.is_owned and _leaves_the_cpu(run, made, outer)):
            form = "converted" if is_attribute and leaf not in refused else "refused"
            yield form, (made.frame, outer), [], backward
        elif is_attribute and not leaf.is_owned and (graph := _graph_held(made, statement)):
            is_freed = isinstance(outer, ast.BinOp) and isinstance(outer.op, ast.Mult | ast.Div)
            is_freed = is_freed or any(each.saved for each in graph)
            yield "scaled" if is_freed else "converted", (made.frame, outer), [], backward


def _conversion(source: Source, node: ast.AST) -> ast.expr | None:
    """The whole of `Parameter(x).to(y) * 2`."""
    outer: ast.expr | None = None
    while True:
        parent = source.parents[node]
        if isinstance(parent, ast.Attribute) and isinstance(
            call := source.parents[parent], ast.Call
        ):
            node = outer = call
        elif isinstance(parent, ast.BinOp):
            node = outer = parent
        else:
            return outer if isinstance(parent, ast.Assign) else None


def _graph_held(made: ProgramPoint, statement: ast.Assign) -> list[Node]:
    """The graph of the plain tensor that a module holds in the parameter's place."""
    owner = made.frame.variables.get("self")
    held = getattr(owner, "attributes", {}).get(last_name(statement.targets[0]))
    node = held.node if isinstance(held, Tensor) and held.history.leaf is None else None
    return consumers_first([node]) if node and owner is not None and is_module(owner) else []


def _leaves_the_cpu(run: Observation, made: ProgramPoint, outer: ast.expr) -> bool:
    """Runs have one device, so whether the data is on the GPU already is read off the syntax."""
    source = made.frame.source
    if not names_in(source, made.node).isdisjoint((".cuda", ".to", "device", ".device")):
        return False
    is_made_here = any(
        isinstance(e, ast.Call | ast.BinOp) for e in getattr(made.node, "args", ())[:1]
    )
    is_moved = last_name(outer) == "cuda" or (last_name(outer) == "to" and _may_move(made, outer))
    is_default_changed = any(
        mentions_in(frame.source, ["set_default_tensor_type", "set_default_device"])
        for frame, _ in stack_entries(made)
    )
    return (
        is_made_here
        and is_moved
        and run.machine.autograd.uses_accelerator
        and not is_default_changed
    )


def _may_move(made: ProgramPoint, call: ast.expr) -> bool:
    """Whether a `.to(...)` is given something other than a dtype or the CPU."""
    source = made.frame.source
    named = [each.value for each in getattr(call, "keywords", ()) if each.arg == "device"]
    for given in named or getattr(call, "args", ())[:1]:
        value = made.frame.variables.get(getattr(given, "id", ""))
        is_dtype = dtype_named(value, "") != "" or any(
            isinstance(each, ast.Attribute) and (each.attr == "dtype" or is_cast(each.attr))
            for each in ingredients(source, given)
        )
        return not is_dtype and getattr(given, "value", None) != "cpu"
    return False


def _nn(source: Source, member: str) -> tuple[str, list[Edit]]:
    if imported_name(source, ast.Name("nn")) == "torch.nn":
        return f"nn.{member}", []
    return statements.torch_name(source, f"nn.{member}")


def _register(source: Source, node: Located) -> Iterator[Candidate]:
    is_dictionary = isinstance(node, ast.Dict | ast.DictComp) or last_name(node).lower().endswith(
        "dict"
    )
    is_empty = not (
        getattr(node, "elts", 0) or getattr(node, "keys", 0) or getattr(node, "args", 0)
    )
    is_empty &= isinstance(node, ast.List | ast.Dict | ast.Call)
    target = ast.unparse(getattr(source.statement(node), "targets", [node])[0])
    uses = (
        e for e in nodes_in(source.function(node) or node) if isinstance(e, ast.Assign | ast.Expr)
    )
    fillers = [text for each in uses if target in (text := ast.unparse(each)).partition("(")[0]]
    kind = "Parameter" if any("Parameter(" in each for each in fillers) else "Module"
    if any(
        isinstance(e, ast.List | ast.ListComp)
        for e in (getattr(node, "elt", 0), *getattr(node, "elts", ()))
    ):
        return  # each inner list would need the same
    name, imports = _nn(source, kind + ("Dict" if is_dictionary else "List"))
    code = f"{name}({'' if is_empty else source.segment(node)})"
    yield retraining(edits_of(replace(source, node, code), imports), f"Use `{name}`.", _NEW_KEYS)


def _build_once(source: Source, call: Located) -> Iterator[Candidate]:
    """Only if its arguments mean the same in the constructor."""
    method = source.function(call)
    owner = method and source.parents[method]
    if method is None or not isinstance(owner, ast.ClassDef):
        return
    constructor = next((e for e in owner.body if getattr(e, "name", "") == "__init__"), None)
    is_looped = any(
        isinstance(e, ast.For | ast.While | ast.ListComp) for e in source.ancestors(call)
    )
    if not isinstance(constructor, FunctionNode) or is_looped or "\n" in source.segment(call):
        return
    read = {each.id for each in nodes_in(call) if isinstance(each, ast.Name)} - {"self"}
    if read & (local_names(source, method) | local_names(source, constructor)):
        return
    stem = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", last_name(call)).lower()
    taken = names_in(source, owner)
    name = next(
        each for each in chain([stem], (f"{stem}_{n}" for n in count(2))) if f".{each}" not in taken
    )
    built = statements.insert_after(
        source, constructor.body[-1], f"self.{name} = {source.segment(call)}"
    )
    edits = built, replace(source, call, f"self.{name}")
    change = "It then keeps its weights and learns, and the `state_dict` gains its keys."
    yield retraining(edits, f"Build it in `__init__`, as `self.{name}`.", change)


def _optimizer_last(located: list[tuple[Source, Located]]) -> Iterator[Candidate]:
    if len(located) != 2 or not (
        shared := common_block(located[0][0], located[1][1], located[0][1])
    ):
        return
    (block, above, below), source = shared, located[0][0]
    optimizer, part, between = (
        block.statements[above],
        block.statements[below],
        block.statements[above + 1 : below],
    )
    change = "The new module then learns."
    if may_cross([optimizer], [*between, part]):
        edits = statements.move(source, [optimizer], part, after=True)
        yield retraining(edits_of(edits), "Create the optimizer below this line.", change)
    elif may_cross([part], between):
        edits = statements.move(source, [part], optimizer, after=False)
        yield retraining(edits_of(edits), "Change the model before the optimizer is made.", change)


RULE = UntrainedParameter()
