"""What a crash log proves, in plain words, and what to try next."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from autofix.backports import StrEnum
from autofix.model.hazards import HazardKind
from autofix.report.style import counted
from autofix.runtime import bounds
from autofix.runtime.crashlog.parser import CrashLog, LogFrame
from autofix.runtime.crashlog.relatives import account_of
from autofix.runtime.crashlog.singularities import cures_for
from autofix.runtime.messages import Relative, operation_of

_SAVE_THEIR_OUTPUT = frozenset(
    {"Relu", "Sigmoid", "Tanh", "Softmax", "LogSoftmax", "Exp", "Sqrt", "Rsqrt", "LeakyRelu", "Elu"}
)
OFTEN_IN_PLACE = frozenset({"Relu", "LeakyRelu", "Elu"})
_WRITTEN_BY = {
    "Add": "`+=` or `add_`",
    "Sub": "`-=` or `sub_`",
    "Mul": "`*=`, `mul_` or an in-place dropout",
    "Div": "`/=` or `div_`",
    "CopySlices": "a write to a part of it, such as `x[i] = y` or `x[i].add_(y)`",
    "IndexPut": "an assignment through a mask or an index",
    "MaskedFill": "`masked_fill_`",
    "Clamp": "`clamp_`",
}
_LAYERS = (
    ("lstm_cell", "an LSTM cell"),
    ("gru_cell", "a GRU cell"),
    ("rnn_(?:tanh|relu)_cell", "an RNN cell"),
    (r"_VF\.(?:lstm|gru)|Rnn", "a recurrent layer"),
    (r"(?i:batch_?norm)", "a batch norm"),
    (r"conv\dd|Convolution", "a convolution"),
)
_CARRIED = re.compile(r"\((?:\w+\.)?\w+, *(?:\w+\.)?\w+\)(?= *=[^=])")
_BOOTSTRAP = re.compile(r"(?:next|last|final)_?(?:v\b|val)|bootstrap")
_METADATA = re.compile(r"\[[\d, ]*\]|(?<=torch\.)[a-z]\w+|(?<=type=')\w+")
_AT_ONCE = {
    HazardKind.LEAF_WRITE: (
        "A parameter or another leaf tensor is written in place while gradients are on",
        "If the line updates or initialises the tensor, put it under `torch.no_grad()`. If its "
        "result feeds a loss, compute that out of place.",
    ),
    HazardKind.VIEW_WRITE: (
        "A view whose history autograd cannot rewrite, such as one output of `chunk`, `split`, "
        "`unbind` or a loop over a tensor, is written in place",
        "Compute the new value out of place, or clone the view before writing to it.",
    ),
    HazardKind.TO_NUMPY: (
        "A tensor that needs a gradient, or lives on a GPU, is handed to numpy",
        "Convert it with `.detach().cpu()`, or with `.item()` if it is one number.",
    ),
    HazardKind.REMOVED_ARGUMENT: (
        "`backward` is given `retain_variables`, which has been renamed",
        "Pass `retain_graph` instead.",
    ),
}


class Subject(StrEnum):
    WEIGHT = "weight"
    ACTIVATION = "activation"
    UNKNOWN = "unknown"


def subject_of(log: CrashLog) -> Subject:
    message = log.message
    if message.shape is None:
        return Subject.UNKNOWN
    # Initialisation writes to a weight, so none is saved at version 0.
    if message.producer in ("T", "AsStrided") and len(message.shape) == 2 and message.expected:
        is_product = not log.node or "mm" in log.node.lower() or _layer(log)
        return Subject.WEIGHT if is_product else Subject.UNKNOWN
    is_view = message.producer in ("", "T", "AsStrided", "Transpose", "View", "Select", "Slice")
    return Subject.UNKNOWN if is_view else Subject.ACTIVATION


def may_be_slice(log: CrashLog) -> bool:
    """A matrix that is a view is mostly a layer's weight, but only anomaly mode can show that."""
    is_in_layer = _layer(log) or any("F.linear" in each.code for each in log.forward[-1:])
    return subject_of(log) is Subject.WEIGHT and not is_in_layer


def may_be_result_of(log: CrashLog, operation: str) -> bool:
    """Whether the log's tensor may be one that this operation has saved as its own result.

    torch then names that operation, or else the in-place activation that has overwritten it.
    """
    if log.message.shape is None:
        return True
    name, producer = operation.replace("_", "").lower(), log.message.producer
    is_known = name in map(str.lower, _SAVE_THEIR_OUTPUT)
    is_telling = is_known and producer in _SAVE_THEIR_OUTPUT - OFTEN_IN_PLACE
    return name == producer.lower() if is_telling else bool(producer)


def is_about_running_statistics(log: CrashLog) -> bool:
    """Whether the log's tensor may be a norm's statistics: one dimension and no history."""
    message = log.message
    is_flat = len(message.shape or ()) == 1 and not message.producer
    return is_flat and "Float" in message.tensor_type and (not log.node or "BatchNorm" in log.node)


def _own(frames: tuple[LogFrame, ...]) -> list[LogFrame]:
    return [frame for frame in frames if not frame.is_library]


def _quoted(frame: LogFrame) -> str:
    code = frame.code if len(frame.code) <= 72 else f"{frame.code[:69]}..."
    return f"{frame} (`{code}`)" if code else str(frame)


def _saving_call(log: CrashLog) -> LogFrame | None:
    """The forward call as the training loop makes it: where the two tracebacks part."""
    shared = {(frame.path, frame.line) for frame in log.raised}
    return next((f for f in _own(log.forward) if (f.path, f.line) not in shared), None)


def _layer(log: CrashLog) -> str:
    clues = " ".join([log.node, *(frame.code for frame in log.forward[-2:])])
    return next((name for pattern, name in _LAYERS if re.search(pattern, clues)), "")


def facts_of(log: CrashLog) -> list[str]:
    kind, last = log.message.kind, _own(log.raised)[-1:]
    place = "".join(f", at {_quoted(frame)}" for frame in last)
    if account := account_of(log.message):
        return [f"{account.meaning}. Torch notices{place.lstrip(',') or ' it'}.", *_listed(log)]
    if isinstance(kind, HazardKind) and kind in _AT_ONCE:
        return [f"{_AT_ONCE[kind][0]}{place}."]
    found = (
        list(_about_tensor(log))
        if kind is HazardKind.OVERWRITTEN
        else [
            "A backward pass reached a part of the graph that an earlier one had freed: two "
            "losses share that part, or a value has kept its graph from an earlier update."
        ]
    )
    if own := _own(log.forward):
        by = f" by `{operation_of(log.node)}`" if log.node and not _layer(log) else ""
        found.append(f"The forward pass saved it{by} at {_quoted(own[-1])}.")
    if last:
        found.append(
            f"The backward pass that failed is at {_quoted(last[0])}. The cause is in earlier code."
        )
    return found


def _listed(log: CrashLog) -> Iterator[str]:
    """What this log says beyond the kind of its error."""
    items = log.message.items
    match log.message.kind, items:
        case Relative.UNUSED_PARAMETERS, (first, *_) if first.isdigit():
            yield (
                f"Counting from 0 among the parameters that need a gradient, those are numbers "
                f"{some_of(items)}. `TORCH_DISTRIBUTED_DEBUG=INFO` makes torch print their names."
            )
        case Relative.UNUSED_PARAMETERS, (_, *_):
            yield f"Those are {some_of([f'`{each}`' for each in items])}."
        case Relative.UNUSED_INPUT, (index,):
            yield f"It is input number {index}, counting from 0."
        case Relative.RECOMPUTED_OTHERWISE, (first, second) if first.isdigit():
            yield f"It saved {counted(int(first), 'tensor')} at first, and then {second}."
        case Relative.RECOMPUTED_OTHERWISE, (first, second):
            pairs = zip(_METADATA.findall(first), _METADATA.findall(second), strict=False)
            changes = [f"{old} became {new}" for old, new in pairs if old != new]
            yield from [f"In the first tensor that differs, {some_of(changes)}."] if changes else []
        case Relative.NAN_GRADIENT, _:
            where = "".join(f", computed at {_quoted(each)}" for each in _own(log.forward)[-1:])
            yield f"That gradient is the one of `{operation_of(log.message.producer)}`{where}."


def some_of(words: Sequence[str]) -> str:
    shown, left = list(words[: bounds.LISTED_NAMES]), len(words) - bounds.LISTED_NAMES
    *others, last = shown + [f"{left} more"] * (left > 0)
    return f"{', '.join(others)} and {last}" if others else last


def _about_tensor(log: CrashLog) -> Iterator[str]:
    message = log.message
    if message.shape is None or message.version is None or message.expected is None:
        yield (
            "A tensor was written in place after a forward pass had saved it. This message, cut "
            "short or from an old torch, does not say which."
        )
        return
    shape, layer, producer = list(message.shape), _layer(log), message.producer
    if may_be_slice(log):
        yield (
            f"The tensor is a view of shape {shape}. That fits the transposed weight of a "
            f"Linear({shape[0]}, {shape[1]}), if you have one, or else a slice of another tensor."
        )
    elif subject_of(log) is Subject.WEIGHT:
        size = {"an LSTM cell": f" with hidden size {shape[1] // 4}"}.get(layer, "")
        owner = f"{layer}{size}" if "cell" in layer else f"a Linear({shape[0]}, {shape[1]})"
        yield f"The tensor is the weight of {owner}, transposed to {shape}."
    elif producer in _SAVE_THEIR_OUTPUT:
        yield (
            f"The tensor is an activation of shape {shape}: the output of "
            f"`{operation_of(producer)}`, which needs that output for its own gradient."
        )
    elif subject_of(log) is Subject.ACTIVATION:
        writer = _WRITTEN_BY.get(producer, f"`{operation_of(producer)}`")
        yield f"The tensor is an activation of shape {shape}. Its latest values come from {writer}."
    elif producer:
        yield (
            f"The tensor, of shape {shape}, is a view of another. Writing to any part of that "
            "other tensor causes this error."
        )
    elif re.search("Long|Int|Bool|Byte", message.tensor_type):
        yield f"The tensor, of shape {shape}, holds indices, labels or a mask."
    else:
        yield (
            f"The tensor, of shape {shape}, has no `grad_fn`. So it is an input, a mask, a buffer "
            f"or a weight{f' of {layer}' if layer else ''}."
        )
    count = message.version - message.expected
    times = {1: "once", 2: "twice"}.get(count, f"{count} times")
    saver = "it was saved"
    if call := _saving_call(log):
        role = "bootstrap call" if _BOOTSTRAP.search(call.code) else "call"
        saver = f"the {role} at {_quoted(call)} saved it"
    yield f"It was written {times} (version {message.expected} to {message.version}) after {saver}."


def advice_on(log: CrashLog) -> Iterator[str]:
    kind, call = log.message.kind, _saving_call(log)
    if account := account_of(log.message):
        code = "".join(each.code for each in _own(log.forward)[-1:])
        own = list(cures_for(log.message.producer, code)) if kind is Relative.NAN_GRADIENT else []
        # Without the line, nothing shows that the logged operation can be the cause.
        yield from (*own, *([] if own and code else [account.cure]), account.wrong_cure)
        return
    if is_about_running_statistics(log):
        yield (
            "If the model is wrapped in DistributedDataParallel and called twice before its "
            "backward, torch 2.11 and older overwrite batch norm's statistics at the second call. "
            "Pass `broadcast_buffers=False`, or join the inputs into one call. Batch norm in "
            "evaluation mode ends the error too, but trains another model."
        )
    if isinstance(kind, HazardKind) and kind in _AT_ONCE:
        yield _AT_ONCE[kind][1]
        return
    subject = subject_of(log)
    is_recurrent = "cell" in _layer(log) or "recurrent" in _layer(log)
    if is_recurrent and (subject is Subject.WEIGHT or kind is HazardKind.FREED):
        state = call and _CARRIED.search(call.code)
        named = f", `{state[0]}`," if state else ""
        yield (
            f"Most likely the recurrent state that this call returns{named} is carried into the "
            "next update with its graph. Detach the carried state between updates, both hidden and "
            "cell state for an LSTM, or make the call under `torch.no_grad()` if no loss needs it."
        )
    if kind is HazardKind.FREED:
        yield (
            "If it fails in the second iteration, detach what is carried over or stored: a state, "
            "a running value, a replay memory. `retain_graph=True` on the earlier pass is right "
            "only for two losses of one update."
        )
    elif subject is not Subject.ACTIVATION:
        yield (
            "Look for an optimizer step, a `load_state_dict` or a soft update between that forward "
            "pass and the backward pass, and for a stored output that keeps an older graph. Do not "
            "use `.data` or `retain_graph=True`, or only move all steps to the end: those hide it."
        )
    if kind is HazardKind.OVERWRITTEN and (subject is not Subject.WEIGHT or may_be_slice(log)):
        yield (
            "Look for `+=`, `x[i] = ...`, a method that ends in `_` or `inplace=True` on that "
            "tensor. Compute the new value out of place, or clone the tensor before the write."
        )
    yield "`autofix run -- python SCRIPT` traces the program and names the exact line."
