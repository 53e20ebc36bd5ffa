"""Recognising autograd's error messages, as old and new releases word them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from autofix.backports import StrEnum
from autofix.model.hazards import HOOKED, HazardKind
from autofix.runtime import bounds


def _loosely(pattern: str) -> re.Pattern[str]:
    """Terminals and mail wrap a message at any space."""
    return re.compile(pattern.replace(" ", r"\s+"))


_PATTERNS = {
    HazardKind.OVERWRITTEN: _loosely(
        r"variables needed for gradient computation has been modified by an in-?place operation"
        r"(?:: \[(?P<type>[\w.]+)\s*\[(?P<shape>[\d,\s]*)\]\]"
        r"(?:, which is output \d+ of (?P<producer>[\w:]+),)?"
        r" is at version (?P<version>\d+); expected version (?P<expected>\d+))?"
    ),
    HazardKind.FREED: _loosely("Trying to backward through the graph a second time"),
    HazardKind.LEAF_WRITE: _loosely(
        "leaf Variable that requires grad (?:is being|has been) used in an in-place operation"
        "|leaf variable has been moved into the graph interior"
    ),
    HazardKind.VIEW_WRITE: _loosely(
        r"Output \d+ (?:of (?P<producer>\w+) )?is a view and (?:is being|its base or another view"
        r" of its base has been) modified inplace"
        r"|A view was created in no_grad mode and is being modified"
    ),
    HazardKind.TO_NUMPY: _loosely(
        r"Can't call numpy\(\) on (?:Tensor|Variable) that requires grad"
        r"|can't convert \S+ (?:device type )?tensor to numpy"
    ),
    HazardKind.REMOVED_ARGUMENT: _loosely("unexpected keyword argument .retain_variables."),
}


class Relative(StrEnum):
    """An error that `explain` knows besides those of the hazards that a run diagnoses."""

    NO_GRAPH = "no-graph"
    INFERENCE_TENSOR = "inference-tensor"
    COPIED_GRAPH = "copied-graph"
    FLAG_ON_RESULT = "flag-on-result"
    EXPANDED_WRITE = "expanded-write"
    NO_PARAMETERS = "no-parameters"
    SCALAR_INDEX = "scalar-index"
    LEGACY_FUNCTION = "legacy-function"
    BACKWARD_SEED = "backward-seed"
    NONE_GRADIENT = "none-gradient"
    ASYNC_ARGUMENT = "async-argument"
    REINFORCE_CALL = "reinforce-call"
    DONATED_BUFFERS = "donated-buffers"
    NO_GRAD_VIEW = "no-grad-view"
    INFERENCE_VIEW = "inference-view"
    OUT_ARGUMENT = "out-argument"
    UNUSED_PARAMETERS = "unused-parameters"
    UNUSED_INPUT = "unused-input"
    RECOMPUTED_OTHERWISE = "recomputed-otherwise"
    NAN_GRADIENT = "nan-gradient"


_Kind = TypeVar("_Kind", HazardKind, Relative)
_RELATIVES = {
    Relative.NO_GRAPH: _loosely(r"element \d+ of (?:tensors|variables) does not require grad"),
    Relative.INFERENCE_TENSOR: _loosely(
        "Inference tensors cannot be saved for backward|Inplace update to inference tensor outside"
    ),
    Relative.COPIED_GRAPH: _loosely(r"\(graph leaves\) support the deepcopy protocol"),
    Relative.FLAG_ON_RESULT: _loosely("you can only change requires_grad flags of leaf"),
    Relative.EXPANDED_WRITE: _loosely("more than one element of the written-to tensor refers"),
    Relative.NO_PARAMETERS: _loosely(
        "optimizer got an empty parameter list|can't optimize a non-leaf Tensor"
    ),
    Relative.SCALAR_INDEX: _loosely(
        "invalid index of a 0-dim tensor|array is 0-dimensional, but 1"
    ),
    Relative.LEGACY_FUNCTION: _loosely("Legacy autograd function with non-static forward"),
    Relative.BACKWARD_SEED: _loosely(r"grad_output\[0\] has a shape of torch.Size\(\[1\]\) and"),
    Relative.NONE_GRADIENT: _loosely(
        r"'NoneType' and 'Tensor'|'NoneType' object has no attribute '(?:data|zero_|add_|mul_)'"
    ),
    Relative.ASYNC_ARGUMENT: re.compile(r"\basync\s*=(?=[\s\S]{0,300}SyntaxError)"),
    Relative.REINFORCE_CALL: _loosely(r"reinforce\(\) was removed|has no attribute 'reinforce'"),
    Relative.DONATED_BUFFERS: _loosely("compiled with non-empty donated buffers"),
    Relative.NO_GRAD_VIEW: _loosely("A view was created in no_grad mode and its base"),
    Relative.INFERENCE_VIEW: _loosely("A view was created in inference mode and"),
    Relative.OUT_ARGUMENT: _loosely(
        r"functions with out=\S+ arguments don't support automatic differentiation"
    ),
    Relative.UNUSED_PARAMETERS: _loosely("Expected to have finished reduction in the prior"),
    Relative.UNUSED_INPUT: _loosely(
        r"differentiated Tensors? (?:at index (?P<items>\d+) )?appears to not have been used"
    ),
    Relative.RECOMPUTED_OTHERWISE: _loosely(
        "Recomputed values for the following tensors have different metadata"
        "|A different number of tensors was saved during the original forward"
        "|trying to save more tensors during recomputation"
    ),
    Relative.NAN_GRADIENT: _loosely(r"Function '(?P<producer>[\w:]+)' returned nan values"),
}
_LISTS = {
    Relative.UNUSED_PARAMETERS: (
        _loosely(r"Parameters which did not receive grad for rank \d+: ([\w.]+(?:, [\w.]+)*)"),
        _loosely(r"indices which did not receive grad for rank \d+: (\d+(?:[^\S\n]\d+)*)"),
    ),
    Relative.RECOMPUTED_OTHERWISE: (
        _loosely(r"saved metadata: (\{.*?\}) recomputed metadata: (\{.*?\})"),
        _loosely(
            r"saved during forward: (\d+) Number of tensors saved during recomputation: (\d+)"
        ),
    ),
}
"""What follows such a message, the most telling form first."""
_AROUND = 350
_OPERATIONS = {
    "addmm": "linear",
    "t": "transpose",
    "convolution": "conv",
    "mkldnn_rnn_layer": "lstm",
    "backward_hook_function": HOOKED,
}


@dataclass(frozen=True)
class Message:
    kind: HazardKind | Relative
    start: int
    end: int
    tensor_type: str = ""
    shape: tuple[int, ...] | None = None
    producer: str = ""
    """The node whose output the tensor is, without its `Backward0`."""
    version: int | None = None
    expected: int | None = None
    items: tuple[str, ...] = ()
    """What the message lists: parameters, an input's index, or what was saved and recomputed."""
    wording: str = ""
    """The message with what stands around it, on one line."""

    @property
    def is_about_hook(self) -> bool:
        return self.kind is HazardKind.VIEW_WRITE and operation_of(self.producer) == HOOKED

    def matches(self, error: str | None) -> bool:
        """An error in Python's own words has no kind by itself, so it must stand in the text."""
        if error is None:
            return False
        kinds = {(each.kind, each.is_about_hook) for each in errors_in(error)}
        return (self.kind, self.is_about_hook) in kinds if kinds else error in self.wording


def messages_in(text: str) -> list[Message]:
    return sorted(_messages(text, _PATTERNS), key=lambda message: message.start)


def relatives_in(text: str) -> list[Message]:
    return list(_messages(text, _RELATIVES))


def errors_in(text: str) -> list[Message]:
    return sorted([*messages_in(text), *relatives_in(text)], key=lambda message: message.start)


def _listed(kind: HazardKind | Relative, text: str, start: int) -> tuple[str, ...]:
    patterns = _LISTS.get(kind, ()) if isinstance(kind, Relative) else ()
    matches = (each.search(text, start, start + bounds.LOG_LINE) for each in patterns)
    found = next((match.groups() for match in matches if match), ())
    return tuple(re.findall(r"[\w.]*\w", found[0])) if len(found) == 1 else found


def _messages(text: str, patterns: Mapping[_Kind, re.Pattern[str]]) -> Iterator[Message]:
    for kind, pattern in patterns.items():
        for match in pattern.finditer(text):
            parts = {key: value for key, value in match.groupdict().items() if value is not None}
            shape = parts.get("shape")
            yield Message(
                kind,
                *match.span(),
                parts.get("type", ""),
                None if shape is None else tuple(map(int, re.findall(r"\d+", shape))),
                node_name(parts.get("producer", "")),
                int(parts["version"]) if "version" in parts else None,
                int(parts["expected"]) if "expected" in parts else None,
                (parts["items"],) if "items" in parts else _listed(kind, text, match.end()),
                " ".join(text[max(match.start() - _AROUND, 0) : match.end() + _AROUND].split()),
            )


def node_name(name: str) -> str:
    return re.sub(r"Backward\d*$", "", name.rpartition(":")[2])


def operation_of(node: str) -> str:
    """`LogSoftmaxBackward0` is what a user calls `log_softmax`."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", node_name(node)).lower().removeprefix("native_")
    return _OPERATIONS.get(words, words)
