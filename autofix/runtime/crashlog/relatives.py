"""The related errors: what each means, where its cause stands, and what cures it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from autofix import limits
from autofix.index.mentions import Mention, definitions, last_name, mentions
from autofix.index.scopes import own_nodes, scope_of
from autofix.model.locations import Stack
from autofix.proof.doubts import code_at
from autofix.runtime.locator import Locator
from autofix.runtime.messages import Relative
from autofix.syntax.source import Source

_CUTS = frozenset(
    {"detach", "item", "numpy", "tolist", "data", "argmax", "tensor", "Variable", "from_numpy"}
    | {"long", "int", "FloatTensor"}
)
_NO_GRADIENTS = ("no_grad", "inference_mode")

Search = Callable[[Locator, Stack], Iterator[Mention]]


class Account(NamedTuple):
    meaning: str
    cure: str
    wrong_cure: str
    causes: Search
    rule: str = ""
    """The one whose findings can explain it."""


def _behind(source: Source, start: ast.AST) -> Iterator[ast.stmt]:
    """The node's statement, and the assignments in its function that lead to it, latest first."""
    statement = source.statement(start)
    names = {ast.unparse(n) for n in ast.walk(statement) if isinstance(n, ast.Name | ast.Attribute)}
    yield statement
    earlier = [
        each
        for each in own_nodes(scope_of(source, statement))
        if isinstance(each, ast.Assign | ast.AugAssign) and each.lineno < statement.lineno
    ]
    for each in sorted(earlier, key=lambda each: -each.lineno):
        parts = [n for n in ast.walk(each) if isinstance(n, ast.Name | ast.Attribute)]
        if any(isinstance(n.ctx, ast.Store) and ast.unparse(n) in names for n in parts):
            names |= set(map(ast.unparse, parts))
            yield each


def _leading_to_error(locator: Locator, raised: Stack) -> Iterator[Mention]:
    """Innermost first, and then the bodies of the functions that those statements call."""
    found = [
        (source, statement)
        for source, node in map(locator.syntax, reversed(raised))
        for statement in _behind(source, node)
    ]
    yield from found
    for source, statement in found:
        called = (last_name(each) for each in ast.walk(statement) if isinstance(each, ast.Call))
        for name in dict.fromkeys(called):
            for home, function in definitions(locator.project, [source.path], name):
                for last in (each for each in ast.walk(function) if isinstance(each, ast.Return)):
                    yield from ((home, each) for each in _behind(home, last))


def _raising_line(locator: Locator, raised: Stack) -> Iterator[Mention]:
    yield from map(locator.syntax, raised[-1:])


def _uses(*names: str) -> Search:
    def search(locator: Locator, raised: Stack) -> Iterator[Mention]:
        for source, statement in _leading_to_error(locator, raised):
            for node in ast.walk(statement):
                if isinstance(node, ast.Attribute | ast.Name) and last_name(node) in names:
                    yield source, statement
            for outer in source.ancestors(statement):
                managers = [each.context_expr for each in getattr(outer, "items", ())]
                for each in (*managers, *getattr(outer, "decorator_list", ())):
                    if last_name(each) in names:
                        yield source, each

    return search


def _anywhere(*names: str) -> Search:
    """On the way to the error or, failing that, wherever the project calls one of these."""

    def search(locator: Locator, raised: Stack) -> Iterator[Mention]:
        near = list(_uses(*names)(locator, raised))
        everywhere = mentions(locator.project, locator.project.paths, names)
        yield from near or (
            (s, n) for s, n in everywhere if isinstance(n, ast.Attribute | ast.Name)
        )

    return search


def _kept_results(locator: Locator, raised: Stack) -> Iterator[Mention]:
    project = locator.project
    yield from _anywhere("weight_norm", "spectral_norm")(locator, raised)
    for source, function in definitions(project, project.paths, "forward"):
        for node in ast.walk(function):
            match node:
                case ast.Assign(
                    [ast.Attribute(ast.Name("self"))],
                    ast.Call() | ast.BinOp() | ast.Name() as value,
                ):
                    yield from [] if last_name(value) in _CUTS else [(source, node)]


_ACCOUNTS = {
    Relative.NO_GRAPH: Account(
        "The loss has no graph: nothing that it was computed from needs a gradient, or the graph "
        "was cut on the way",
        "Keep the whole way from the parameters to the loss in torch operations, with gradients "
        "on. Join losses with `torch.stack` or `+`, use scores where there is an `argmax`, and "
        "check that the model is not frozen.",
        "`loss.requires_grad = True` ends the error, and then nothing learns.",
        _uses(*_CUTS, *_NO_GRADIENTS),
        "graph-cut",
    ),
    Relative.INFERENCE_TENSOR: Account(
        "A tensor that was made under `torch.inference_mode()` is used in training, as a cache "
        "that was filled during validation may be",
        "Make it under `torch.no_grad()` instead, or clone it outside that mode. Under Lightning, "
        "pass `inference_mode=False` to the Trainer.",
        "`.detach()` does not help: its result is an inference tensor too.",
        _anywhere("inference_mode"),
    ),
    Relative.COPIED_GRAPH: Account(
        "`deepcopy` met a tensor that has a graph, most often a result that a module keeps as an "
        "attribute",
        "Keep that result detached, or copy the module before its first forward pass. To copy one "
        "tensor, use `.detach().clone()`. For weight norm, use `torch.nn.utils.parametrizations`.",
        "`copy.copy` ends the error, but the two modules then share their weights.",
        _kept_results,
    ),
    Relative.FLAG_ON_RESULT: Account(
        "`requires_grad` is set on the result of a computation, and only a leaf has that switch",
        "To stop gradients there, use `x = x.detach()`. If you set it to True, delete the line: a "
        "result that has a graph needs a gradient already.",
        "`x.detach().requires_grad_()` ends the error, but what computed `x` then learns nothing.",
        _uses("requires_grad", "requires_grad_"),
    ),
    Relative.EXPANDED_WRITE: Account(
        "A tensor whose elements share memory, as those of `expand` do, is written in place",
        "Give it memory of its own, with `.clone()` after the `expand` or with `repeat`.",
        "Writing to the tensor that was expanded changes every row at once.",
        _anywhere("expand", "expand_as", "broadcast_to", "broadcast_tensors", "meshgrid"),
    ),
    Relative.NO_PARAMETERS: Account(
        "The optimizer is not given the model's own parameters",
        "Keep layers in an `nn.ModuleList`, and move or scale data before it goes into "
        "`nn.Parameter` or gets `requires_grad`.",
        "Adding some other parameter ends the error, and the layers still do not learn.",
        _uses("parameters", "Parameter", "requires_grad"),
        "untrained-parameter",
    ),
    Relative.SCALAR_INDEX: Account(
        "A tensor with no dimension is indexed, as was usual before torch 0.4",
        "Use `.item()`.",
        "Dropping `.data[0]` ends the error, but a total then keeps every step's graph.",
        _raising_line,
        "scalar-index",
    ),
    Relative.LEGACY_FUNCTION: Account(
        "An autograd Function is called through an instance, as was allowed before torch 1.5",
        "Make its methods static, and call `apply` on the class.",
        "Calling `.forward` on the instance ends the error, but skips the custom backward.",
        _raising_line,
        "legacy-function",
    ),
    Relative.BACKWARD_SEED: Account(
        "`backward` is given a gradient of shape [1], and the loss has another",
        "For a scalar loss, use a scalar such as `torch.tensor(1.0)`.",
        "Dropping the argument ends the error, but loses the sign of a negative seed.",
        _raising_line,
        "backward-seed",
    ),
    Relative.NONE_GRADIENT: Account(
        "A value is None; if it is a gradient, `zero_grad()` has left it so since torch 2.0",
        "Pass `set_to_none=False` to `zero_grad`.",
        "Skipping the gradients that are None ends the error, and those weights stop learning.",
        _anywhere("zero_grad"),
        "none-gradient",
    ),
    Relative.ASYNC_ARGUMENT: Account(
        "`async` has been a keyword since Python 3.7",
        "Rename the argument to `non_blocking`.",
        "Dropping it ends the error too, but the copy then waits.",
        _raising_line,
        "async-argument",
    ),
    Relative.REINFORCE_CALL: Account(
        "`reinforce` was removed in torch 0.4",
        "Sample from `torch.distributions`, and backpropagate `-log_prob(action) * reward`.",
        "Deleting the call ends the error, and the policy no longer learns from its rewards.",
        _raising_line,
        "reinforce-call",
    ),
    Relative.DONATED_BUFFERS: Account(
        "A backward pass with `retain_graph=True` or `create_graph=True` goes through compiled "
        "code that was built to reuse the memory of its saved tensors",
        "Set `torch._functorch.config.donated_buffer = False` before the first compiled call. Or "
        "add up the losses, and make one backward pass that keeps no graph.",
        "Dropping `retain_graph=True` alone only moves the error to the next pass through that "
        "graph.",
        _raising_line,
    ),
    Relative.NO_GRAD_VIEW: Account(
        "A view that was taken under `torch.no_grad()` is used after the tensor that it shares "
        "memory with was written in place",
        "If the view is meant to keep the old values, clone it where it is taken. If gradients "
        "are meant to flow through it, take it outside `torch.no_grad()`.",
        "`.detach()` ends the error, but the view then shows the new values, with no gradient.",
        _uses("no_grad", "set_grad_enabled"),
    ),
    Relative.INFERENCE_VIEW: Account(
        "A view was taken under `torch.inference_mode()`, and outside that mode it, or the tensor "
        "that it shares memory with, is written in place",
        "Take the view outside that mode if gradients are meant to flow through it. Otherwise "
        "take a clone of it, under `torch.no_grad()`.",
        "Changing the mode to `torch.no_grad()` is not enough: its views are refused as well.",
        _anywhere("inference_mode"),
    ),
    Relative.OUT_ARGUMENT: Account(
        "A function is given `out=` and a tensor that needs a gradient, and autograd cannot "
        "record such a call",
        "Drop `out=`, and use the result. If the call only updates a weight or a statistic, put "
        "it under `torch.no_grad()`.",
        "Detaching the arguments ends the error, but what computed them then learns nothing.",
        _raising_line,
    ),
}


def account_of(kind: Relative) -> Account:
    return _ACCOUNTS[kind]


def likely_causes(kind: Relative, locator: Locator, raised: Stack) -> list[str]:
    found = dict.fromkeys(code_at(*each) for each in _ACCOUNTS[kind].causes(locator, raised))
    return list(found)[: limits.SUSPICIONS]
