"""A loss term is cut off from the weights that it should train."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from autofix.analysis.hazards import Hazard
from autofix.analysis.observation import Observation, leaves_behind
from autofix.analysis.stacks import route, stack_entries
from autofix.domain.autograd import leaves_of
from autofix.domain.cuts import Cut, CutKind
from autofix.domain.graph import Backward, Node, addends, consumers_first
from autofix.domain.tensors import Tensor
from autofix.domain.values import ProgramPoint
from autofix.index.mentions import imported_name, last_name
from autofix.index.sites import names_in, nodes_in
from autofix.libraries.pytorch.extents import is_loss
from autofix.libraries.pytorch.unseen import UNSEEN_CALL
from autofix.repair.candidates import Candidate, RepairContext, edits_of, retraining
from autofix.rewrite import expressions, statements
from autofix.rewrite.edits import Edit, replace
from autofix.rule import Explanation, Rule
from autofix.syntax.source import Located, Source

PAGE = """\
## The bug

A term is computed from a network's output, but by way of something that drops the graph.

```python
loss = error + beta * divergence.item()  # a number: it shifts the loss, and trains nothing
loss.backward()
```

## Why

Gradients flow only along the graph. These cut it: `.item()`, `.detach()`, `.data`, `float()`,
numpy and `math`, `torch.tensor(...)` or `Variable(...)` around results, `no_grad`, `argmax` and
comparisons, and `autograd.grad` without `create_graph=True`. If the whole loss is cut, torch
raises. If only one term is cut, there is no error, and that term trains nothing.

autofix does not report cuts that are usually deliberate: a detached target or weighting factor, an
index into a table, and the straight-through form `a + (b - a).detach()`. It also skips a term that
has its own backward pass.

## The repair

Drop the cut, join terms with `torch.stack`, or pass `create_graph=True`. `argmax` and most numpy
code need a differentiable form, which only the author can choose. For `argmax`, that may be a mean
weighted by a softmax, or a loss on the scores.

## The wrong cure

`loss.requires_grad = True` ends the error, and no weight gets a gradient.

## When the repair is unsafe

Always. The loss term starts to give gradients, so its coefficient may need tuning.
"""
NO_GRAPH = "element 0 of tensors does not require grad and does not have a grad_fn"
_SUMS = ("add", "add_", "sub", "sub_")
_SCALINGS = ("neg", "mul", "mul_", "div", "div_", "cast", "clone")
_CAUSES = {
    CutKind.DETACH: "A detached tensor passes no gradient on.",
    CutKind.NUMBER: "A Python number has no graph.",
    CutKind.ARRAY: "Lists and numpy arrays have no graph.",
    CutKind.COPY: "The new tensor gets the values, and not the graph.",
    CutKind.LIST: "The new tensor copies the numbers out of the list, and drops their graphs.",
    CutKind.GRADIENT: "Without `create_graph=True`, the gradients that it returns are constants.",
    CutKind.NO_GRAD: "It is computed, or sampled, with gradients off.",
    CutKind.DISCRETE: "Indices and truth values have no gradient.",
}
_CREATE_GRAPH = "Pass `create_graph=True` in this call."
_STAY_IN_TORCH = (
    "Replace the marked code with torch operations that have a gradient. Do not set "
    "`requires_grad` on the result: that ends the error, but trains nothing."
)
_NO_RSAMPLE = (
    "Categorical",
    "Bernoulli",
    "Poisson",
    "Binomial",
    "Multinomial",
    "Geometric",
    "VonMises",
    "MixtureSameFamily",
)
_SAME_IN_TORCH = (
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sqrt",
    "abs",
    "tanh",
    "sin",
    "cos",
)


class GraphCut(Rule):
    name = "graph-cut"
    summary = "A loss term is cut off from the weights that it should train."
    page = PAGE
    warns = True

    def detect(self, run: Observation) -> Iterator[Hazard]:
        judged = set()
        for backward in run.passes:
            stepping = run.machine.autograd.stepped.get(backward, ())
            if (key := (route(backward.point), *stepping)) in judged:
                continue
            judged.add(key)
            for form, cuts, flags in _idle_terms(run, backward):
                if lost := _lost(run, backward, cuts):
                    later = [each for each in cuts if each.point.time >= lost[0].point.time]
                    yield from run.hazard(
                        self.name,
                        lost[0].point,
                        form=form,
                        subject=f"{lost[0].kind.name} {_term_name(lost[0])}",
                        backward=backward.point,
                        related=[*(e.point for e in later if e in lost or not e.sources), *flags],
                        is_silent=form != "raises",
                    )

    def explain(self, hazard: Hazard) -> Explanation:
        kind, _, name = hazard.subject.partition(" ")
        what = "a term of the loss" if hazard.form == "term" else "the loss"
        return Explanation(
            f"this cuts the graph, so {f'`{name}`' if name else what} never changes any weight",
            _CAUSES[CutKind[kind]],
            NO_GRAPH if hazard.form == "raises" else None,
            advice=_CREATE_GRAPH if CutKind[kind] is CutKind.GRADIENT else _STAY_IN_TORCH,
            here="the graph ends here",
            backward="this backward pass stops at the cut",
        )

    def repairs(self, context: RepairContext) -> Iterator[Candidate]:
        cuts = context.related()
        inner = {part for _, node in cuts for part in nodes_in(node)[1:]}
        mended = [
            _Mender(source, {n for _, n in cuts}).mend(node)
            for source, node in cuts
            if node not in inner
        ]
        yield retraining(
            edits_of(*mended),
            "Keep the value connected to the graph.",
            "The weights then get gradients through this value.",
        )


def _term_name(cut: Cut) -> str:
    """The scalar that is cut, or the variable that is computed from the cut value alone."""
    for frame, node in stack_entries(cut.point)[-1:]:
        match node, frame.source.statement(node):
            case ast.Call(ast.Attribute(ast.Name(name), "item" | "detach")), _ if cut.is_scalar:
                return name
            case _, ast.Assign([ast.Name(name)], ast.Call() as value) if value is not node:
                return name if is_loss(last_name(value)) or last_name(value) == "mean" else ""
    return ""


def _idle_terms(
    run: Observation, backward: Backward
) -> Iterator[tuple[str, tuple[Cut, ...], list[ProgramPoint]]]:
    """Each with its form, the cuts behind it, and where `requires_grad` was set to hide them."""
    cuts = run.machine.autograd.cuts
    if not backward.roots:
        behind = cuts.behind([backward.loss] if isinstance(backward.loss, Tensor) else [])
        # Published code seldom fails at its first step: a run that has guessed is likelier wrong.
        if any(each.sources and each.point.time >= backward.latest_guess for each in behind):
            yield "raises", behind, []
        return
    pending, seen = list(backward.roots), set()
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        if node in cuts.constant_terms:
            yield "term", cuts.entered[node], []
        if node.operation in _SUMS or (node.operation in _SCALINGS and len(node.edges) == 1):
            pending += [parent for parent, _ in node.edges]
        elif _is_unused(run, backward, graph := consumers_first([node])):
            entered = tuple(cut for each in graph for cut in cuts.entered.get(each, ()))
            flags = [each.point for each in graph if each.leaf and each in cuts.entered]
            yield "term" if backward.used else "loss", entered, flags


def _is_unused(run: Observation, backward: Backward, graph: list[Node]) -> bool:
    """Whether a step follows, and neither it nor a later one takes anything from this graph."""
    if backward not in run.machine.autograd.stepped:
        return False
    if any(node.operation == UNSEEN_CALL for node in graph):
        return False  # Code out of sight may use weights that the step trains.
    leaves = {node.leaf for node in graph if node.leaf}
    if any(leaf in backward.used or (leaf.is_foreign and not leaf.is_owned) for leaf in leaves):
        return False
    # An optimizer that this path never steps may well take it on another.
    used = {leaf for each in run.passes for leaf in each.used}
    return all(leaf in used for leaf in leaves if leaf.is_owned)


def _lost(run: Observation, backward: Backward, cuts: tuple[Cut, ...]) -> list[Cut]:
    """The cuts of this round that keep the term from weights that the next step changes."""
    if any(each.kind is CutKind.UNSEEN or _is_deliberate(run, each) for each in cuts):
        return []
    stepping = run.machine.autograd.stepped.get(backward, ())
    trained = {leaf for each in stepping for leaf in leaves_of(each.parameters)}
    start = backward.iterations[-1] if backward.iterations else 0
    lost = []
    for cut in sorted(set(cuts), key=lambda each: each.point.time):
        leaves = leaves_behind(cut.sources) if cut.point.time > start else set()
        leaves = {each for each in leaves if each.requires_grad and not each.is_assumed}
        if stepping or backward.roots:
            leaves &= trained or backward.gradients.keys()
        lost += [cut] if leaves else []
    return lost


def _is_deliberate(run: Observation, cut: Cut) -> bool:
    if cut.is_scalar and cut.sources:
        terms = {term for source in cut.sources for term in addends(source)}
        if any(not terms.isdisjoint(each.visited) for each in run.passes):
            return True
    if cut.kind in (CutKind.NO_GRAD, CutKind.DISCRETE) and not _is_sample(cut):
        stack = stack_entries(cut.point)
        is_under_no_grad = any(_is_under_no_grad(frame.source, node) for frame, node in stack)
        # What counts or compares with gradients off is a metric that is kept among the losses.
        return is_under_no_grad == (cut.kind is CutKind.DISCRETE)
    return cut.kind is CutKind.DETACH and _is_switched(cut.point)


def _is_sample(cut: Cut) -> bool:
    return any(last_name(node) == "sample" for _, node in stack_entries(cut.point)[-1:])


def _is_under_no_grad(source: Source, node: ast.AST) -> bool:
    """As opposed to a mode that an option sets."""
    for outer in source.ancestors(node):
        managers = [each.context_expr for each in getattr(outer, "items", ())]
        if any(
            last_name(each) == "no_grad"
            for each in [*managers, *getattr(outer, "decorator_list", ())]
        ):
            return not isinstance(source.parents[outer], ast.If)
    return False


def _is_switched(point: ProgramPoint) -> bool:
    """Whether an `if` chooses between the tensor and its detached form."""
    source = point.frame.source
    if source.is_model:
        return True
    statement = source.statement(point.node)
    branch = source.parents[statement]
    is_chosen = isinstance(branch, ast.If) and (
        len(source.block(statement)) == 1 or _has_twin(branch, statement)
    )
    return is_chosen or any(isinstance(each, ast.IfExp) for each in source.ancestors(point.node))


def _has_twin(branch: ast.If, statement: ast.stmt) -> bool:
    """Whether the other arm has the same statement without its `detach`."""
    other = branch.orelse if statement in branch.body else branch.body
    return ast.unparse(statement).replace(".detach()", "") in map(ast.unparse, other)


class _Mender:
    """Rewrites an expression without the cuts in it."""

    def __init__(self, source: Source, cuts: set[Located]) -> None:
        self._source, self._cuts = source, cuts
        self._imports: list[Edit] = []

    def mend(self, node: Located) -> list[Edit] | None:
        source = self._source
        match node:
            case ast.Attribute(attr="requires_grad", ctx=ast.Store()):
                return statements.remove(source, source.statement(node))
            case ast.Call(ast.Attribute(attr="sample")):
                edit = expressions.rename_method(source, node, "rsample")
                return [edit] if edit and self._has_rsample() else None
            case ast.Call(ast.Attribute(model, "state_dict"), [], []):
                items = source.parents[source.parents[node]]
                named = f"{source.segment(model)}.named_parameters()"
                return (
                    [replace(source, items, named)]
                    if isinstance(items, ast.Call) and last_name(items) == "items"
                    else None
                )
            case ast.Call() if last_name(node) == "grad":
                edit = expressions.set_keyword(source, node, "create_graph", "True")
                return [edit] if edit else None
            case ast.expr() if (code := self._without_cut(node)) is not None:
                is_whole = isinstance(
                    source.parents[node], ast.stmt | ast.Call | ast.List | ast.Tuple
                )
                is_plain = is_whole or isinstance(ast.parse(f"({code})", mode="eval").body, _ATOMS)
                statement = source.statement(node)
                if (
                    source.segment(statement).replace(source.segment(node), code)
                    == f"{code} = {code}"
                ):
                    return statements.remove(source, statement)
                return [replace(source, node, code if is_plain else f"({code})"), *self._imports]
        return None

    def _without_cut(self, node: ast.expr) -> str | None:
        function = imported_name(self._source, getattr(node, "func", node)) or ""
        match node:
            case ast.Attribute(inner, "data") | ast.Call(
                ast.Attribute(inner, "detach" | "item" | "numpy" | "requires_grad_")
            ):
                return self._text(inner)
            case ast.Call(ast.Name("float") | ast.Attribute(attr="new_tensor"), [inner]) if (
                not self._is_list(inner)
            ):
                return self._text(inner)
            case ast.Call(_, [inner], []) if function.startswith(("numpy.", "math.")):
                return (
                    self._in_torch(last_name(node), inner)
                    if last_name(node) in _SAME_IN_TORCH
                    else None
                )
            case ast.Call(_, [inner]) if function.startswith("torch.") and _makes_tensor(
                last_name(node)
            ):
                return self._in_torch("stack", inner) if self._is_list(inner) else self._text(inner)
        return None

    def _has_rsample(self) -> bool:
        """A discrete distribution has none, nor has a mixture."""
        names_used = names_in(self._source, self._source.tree)
        return not any(each.endswith(_NO_RSAMPLE) for each in names_used)

    def _is_list(self, node: ast.expr) -> bool:
        scope = self._source.function(node) or self._source.tree
        given = [
            each.value
            for each in nodes_in(scope)
            if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == ast.unparse(node)
        ]
        return any(isinstance(each, ast.List | ast.ListComp | ast.Tuple) for each in (node, *given))

    def _in_torch(self, name: str, argument: ast.expr) -> str | None:
        function, self._imports = statements.torch_name(self._source, name)
        text = self._text(argument)
        return text and f"{function}({text})"

    def _text(self, node: ast.expr) -> str | None:
        if node in self._cuts:
            return self._without_cut(node)
        match node:
            case ast.Call(ast.Attribute(inner, "cpu"), []) if inner in self._cuts:
                return self._text(inner)  # it was only moved for numpy
        text, (start, _) = self._source.segment(node), self._source.offsets(node)
        within = [
            each for each in nodes_in(node) if each in self._cuts and isinstance(each, ast.expr)
        ]
        nested = {part for each in within for part in nodes_in(each)[1:]}
        for cut in sorted(set(within) - nested, key=self._source.offsets, reverse=True):
            code, (first, last) = self._without_cut(cut), self._source.offsets(cut)
            if code is None:
                return None
            is_plain = isinstance(ast.parse(f"({code})", mode="eval").body, _ATOMS)
            text = (
                text[: first - start] + (code if is_plain else f"({code})") + text[last - start :]
            )
        return text


def _makes_tensor(name: str) -> bool:
    return name in ("tensor", "as_tensor", "from_numpy", "Variable", "Parameter") or name.endswith(
        "Tensor"
    )


_ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
RULE = GraphCut()
