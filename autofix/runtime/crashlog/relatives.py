"""The related errors: what each means, where its cause stands, and what cures it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from autofix.index.mentions import Mention, definitions, last_name
from autofix.runtime import bounds
from autofix.runtime.crashlog.clues import Clue, CrashScene, Search, anywhere, raising_line, uses
from autofix.runtime.crashlog.idle_layers import idle_layers
from autofix.runtime.crashlog.recomputation import changing_state
from autofix.runtime.crashlog.singularities import singular_operations
from autofix.runtime.crashlog.unused_inputs import unused_inputs
from autofix.runtime.messages import Message, Relative

_CUTS = frozenset(
    {"detach", "item", "numpy", "tolist", "data", "argmax", "tensor", "Variable", "from_numpy"}
    | {"long", "int", "FloatTensor"}
)
_NO_GRADIENTS = ("no_grad", "inference_mode")


class Account(NamedTuple):
    meaning: str
    cure: str
    wrong_cure: str
    causes: Search
    has_rule: bool = False
    """Whether a finding may raise it, so that the analysis is worth its time."""


def _kept_results(scene: CrashScene) -> Iterator[Mention | Clue]:
    project = scene.locator.project
    yield from anywhere("weight_norm", "spectral_norm")(scene)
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
        uses(*_CUTS, *_NO_GRADIENTS),
        has_rule=True,
    ),
    Relative.INFERENCE_TENSOR: Account(
        "A tensor that was made under `torch.inference_mode()` is used in training, as a cache "
        "that was filled during validation may be",
        "Make it under `torch.no_grad()` instead, or clone it outside that mode. Under Lightning, "
        "pass `inference_mode=False` to the Trainer.",
        "`.detach()` does not help: its result is an inference tensor too.",
        anywhere("inference_mode"),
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
        uses("requires_grad", "requires_grad_"),
    ),
    Relative.EXPANDED_WRITE: Account(
        "A tensor whose elements share memory, as those of `expand` do, is written in place",
        "Give it memory of its own, with `.clone()` after the `expand` or with `repeat`.",
        "Writing to the tensor that was expanded changes every row at once.",
        anywhere("expand", "expand_as", "broadcast_to", "broadcast_tensors", "meshgrid"),
    ),
    Relative.NO_PARAMETERS: Account(
        "The optimizer is not given the model's own parameters",
        "Keep layers in an `nn.ModuleList`, and move or scale data before it goes into "
        "`nn.Parameter` or gets `requires_grad`.",
        "Adding some other parameter ends the error, and the layers still do not learn.",
        uses("parameters", "Parameter", "requires_grad"),
        has_rule=True,
    ),
    Relative.SCALAR_INDEX: Account(
        "A tensor with no dimension is indexed, as was usual before torch 0.4",
        "Use `.item()`.",
        "Dropping `.data[0]` ends the error, but a total then keeps every step's graph.",
        raising_line,
        has_rule=True,
    ),
    Relative.LEGACY_FUNCTION: Account(
        "An autograd Function is called through an instance, as was allowed before torch 1.5",
        "Make its methods static, and call `apply` on the class.",
        "Calling `.forward` on the instance ends the error, but skips the custom backward.",
        raising_line,
        has_rule=True,
    ),
    Relative.BACKWARD_SEED: Account(
        "`backward` is given a gradient of shape [1], and the loss has another",
        "For a scalar loss, use a scalar such as `torch.tensor(1.0)`.",
        "Dropping the argument ends the error, but loses the sign of a negative seed.",
        raising_line,
        has_rule=True,
    ),
    Relative.NONE_GRADIENT: Account(
        "A value is None; if it is a gradient, `zero_grad()` has left it so since torch 2.0",
        "Pass `set_to_none=False` to `zero_grad`.",
        "Skipping the gradients that are None ends the error, and those weights stop learning.",
        anywhere("zero_grad"),
        has_rule=True,
    ),
    Relative.ASYNC_ARGUMENT: Account(
        "`async` has been a keyword since Python 3.7",
        "Rename the argument to `non_blocking`.",
        "Dropping it ends the error too, but the copy then waits.",
        raising_line,
        has_rule=True,
    ),
    Relative.REINFORCE_CALL: Account(
        "`reinforce` was removed in torch 0.4",
        "Sample from `torch.distributions`, and backpropagate `-log_prob(action) * reward`.",
        "Deleting the call ends the error, and the policy no longer learns from its rewards.",
        raising_line,
        has_rule=True,
    ),
    Relative.DONATED_BUFFERS: Account(
        "A backward pass with `retain_graph=True` or `create_graph=True` goes through compiled "
        "code that was built to reuse the memory of its saved tensors",
        "Set `torch._functorch.config.donated_buffer = False` before the first compiled call. Or "
        "add up the losses, and make one backward pass that keeps no graph.",
        "Dropping `retain_graph=True` alone only moves the error to the next pass through that "
        "graph.",
        raising_line,
    ),
    Relative.NO_GRAD_VIEW: Account(
        "A view that was taken under `torch.no_grad()` is used after the tensor that it shares "
        "memory with was written in place",
        "If the view is meant to keep the old values, clone it where it is taken. If gradients "
        "are meant to flow through it, take it outside `torch.no_grad()`.",
        "`.detach()` ends the error, but the view then shows the new values, with no gradient.",
        uses("no_grad", "set_grad_enabled"),
    ),
    Relative.INFERENCE_VIEW: Account(
        "A view was taken under `torch.inference_mode()`, and outside that mode it, or the tensor "
        "that it shares memory with, is written in place",
        "Take the view outside that mode if gradients are meant to flow through it. Otherwise "
        "take a clone of it, under `torch.no_grad()`.",
        "Changing the mode to `torch.no_grad()` is not enough: its views are refused as well.",
        anywhere("inference_mode"),
    ),
    Relative.OUT_ARGUMENT: Account(
        "A function is given `out=` and a tensor that needs a gradient, and autograd cannot "
        "record such a call",
        "Drop `out=`, and use the result. If the call only updates a weight or a statistic, put "
        "it under `torch.no_grad()`.",
        "Detaching the arguments ends the error, but what computed them then learns nothing.",
        raising_line,
    ),
    Relative.UNUSED_PARAMETERS: Account(
        "DistributedDataParallel waits for a gradient for every parameter that needs one, and "
        "the last backward pass left some without",
        "If a layer is not needed, delete it, or freeze it with `requires_grad_(False)` before "
        "the model is wrapped. If it should learn, let its result reach the loss, with its graph.",
        "`find_unused_parameters=True` ends the error and hides it: a layer that is never reached "
        "still learns nothing. It is right only where a layer is meant to sit out some steps.",
        idle_layers,
    ),
    Relative.UNUSED_INPUT: Account(
        "`autograd.grad` is asked for a derivative with respect to a tensor that the output was "
        "not computed from",
        "Pass the very tensor that went into the forward pass, and make it need a gradient before "
        "that pass. For a part of it, take that part of the gradient. Leave out what the output "
        "is not meant to depend on.",
        "`allow_unused=True` ends the error and hides it: that gradient is then None, or zero "
        "with `materialize_grads=True`. It is right only where the true derivative is zero.",
        unused_inputs,
    ),
    Relative.RECOMPUTED_OTHERWISE: Account(
        "A checkpointed function runs again in the backward pass, and this time it saved other "
        "tensors: something that it reads had changed, or it made another choice",
        "Let the function depend only on its arguments and leave them as they are. Fill a cache, "
        "count calls and draw Python's random numbers outside it (for Hugging Face models, pass "
        "`use_cache=False`). Until the backward pass, keep its mode and its frozen weights as "
        "they were.",
        '`use_reentrant=True` or `determinism_check="none"` may end the error, but only by '
        "skipping the check: the gradients then come from the second, different computation.",
        changing_state,
    ),
    Relative.NAN_GRADIENT: Account(
        "Anomaly mode stopped at the first gradient that holds a NaN. It lets an infinite one "
        "pass, so the cause may be an operation that uses this one's result",
        "Keep the operation's input inside the range where its derivative is finite, and check "
        "that the data and the loss are finite.",
        "Turning anomaly mode off ends the error, and the NaN then reaches the weights. Clipping "
        "the gradients does not remove it.",
        singular_operations,
    ),
}
_HOOKED_VIEW = Account(
    "`register_full_backward_hook` turns a module's inputs and outputs into views that may not be "
    "written in place, and one of them is",
    "Compute out of place, or set `inplace=False` on the layer that writes. If the write is not "
    "yours to change, drop the full hook, and call `output.register_hook(...)` in a forward hook: "
    "that gives the gradient of the output, and makes no view.",
    "The old `register_backward_hook` ends the error, but may report another operation's "
    "gradients. A clone in a forward hook does not help, as the view is made after it.",
    anywhere(
        "register_full_backward_hook",
        "register_full_backward_pre_hook",
        "register_module_full_backward_hook",
        "register_module_full_backward_pre_hook",
    ),
    has_rule=True,
)


def account_of(message: Message) -> Account | None:
    if isinstance(message.kind, Relative):
        return _ACCOUNTS[message.kind]
    return _HOOKED_VIEW if message.is_about_hook else None


def likely_causes(scene: CrashScene) -> list[str]:
    account = account_of(scene.message)
    found = dict.fromkeys(str(Clue(*each)) for each in (account.causes(scene) if account else ()))
    return list(found)[: bounds.SUSPICIONS]
