"""The attention processors that a project installs in a model of diffusers that is out of sight."""

from __future__ import annotations

from collections.abc import Iterator

from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import NONE, Arguments, Const, Dict, Instance, Value
from autofix.interpreter.machine import Machine
from autofix.libraries.stdlib import deep_copy


def unknown_method(m: Machine, unknown: Unknown, name: str, arguments: Arguments) -> Value | None:
    """What a model or an attention layer of diffusers does, if the method is one of theirs."""
    if name == "set_attn_processor":
        given = arguments.get(0, "processor")
        members = given.members() if isinstance(given, Dict) else [given]
        by_class = {each.cls: each for each in members if isinstance(each, Instance)}
        m.packages.processors[unknown.identity] = list(by_class.values())
        return NONE
    if name == "get_attention_scores" and not m.project.files_defining(name):
        return _probabilities(m, arguments.get(0, "query"), arguments.get(1, "key"))
    return None


def _probabilities(m: Machine, query: Value | None, key: Value | None) -> Value | None:
    if not (isinstance(query, Tensor) and isinstance(key, Tensor)):
        return None
    scores = m.invoke(query, "bmm", key)
    # Under autocast the softmax is wider than the scores, so the cast back makes a copy.
    return m.invoke(m.invoke(scores, "softmax", Const(-1)), "type_as", scores)


def outputs(m: Machine, model: Unknown, states: Unknown) -> Iterator[Value]:
    """What one processor of each class gives in a pass of the model.

    How many layers call it is not known, and its counters and stores depend on that. So a copy
    runs, which shares its tensors and is dropped after the pass.
    """
    call = m.node
    for processor in m.packages.processors[model.identity]:
        layer, context = m.unknown("attention"), m.unknown("context")
        copy = deep_copy(m, processor, lambda tensor: tensor)
        output = m.call(copy, Arguments([layer, states], {"encoder_hidden_states": context}))
        m.node = call
        yield output
