"""The input embeddings of a transformers model that is out of sight.

`enable_input_require_grads` hooks the embedding layer so that its output needs a gradient. Where
the table is frozen, as under LoRA, that output is a leaf, and `embeds[slots] = features` raises.
"""

from __future__ import annotations

from autofix.domain.tensors import Tensor, Unknown, fresh
from autofix.domain.values import Arguments
from autofix.index.mentions import last_name
from autofix.index.packages import EMBEDDING_GETTER
from autofix.index.searches import Query
from autofix.index.sites import names_in
from autofix.interpreter.machine import Machine

_LAYERS = frozenset({"embed_in", "embed_tokens", "word_embeddings", "wte"})
"""The names under which the models of transformers keep their input embedding layer."""
_OWN_OPTION = ".scale_grad_by_freq"
"""The option that marks an embedding.

`padding_idx` would not: decoders and vocabularies have it.
"""
_HOOKS = tuple(
    Query(name, rf"(?m)^[^#\n]*(?<!def ){name}\(")
    for name in ("enable_input_require_grads", "prepare_model_for_kbit_training")
)
_FREEZES = (
    Query("get_peft_model("),
    Query("requires_grad", r"\.requires_grad(?: *= *|_\()(?!True|\))"),
)


def hooked_output(m: Machine, callee: Unknown, given: Arguments, result: Unknown) -> Tensor | None:
    """The leaf that a call gives, if it calls an embedding layer that the project has hooked."""
    name = last_name(getattr(m.node, "func", m.node))
    if name == EMBEDDING_GETTER:
        m.packages.embedding_layers.add(result.identity)
    is_layer = name in _LAYERS or callee.identity in m.packages.embedding_layers
    is_layer = is_layer or _is_adapted_embedding(m, callee, given)
    if not (is_layer and all(any(map(m.project.files_with, e)) for e in (_HOOKS, _FREEZES))):
        return None
    leaf = m.autograd.make_leaf(output := fresh(result.identity))
    assert leaf.node is not None
    leaf.node.operation = _HOOKS[0].text
    return output


def _is_adapted_embedding(m: Machine, callee: Unknown, given: Arguments) -> bool:
    """Whether an adapter hands its input to the layer that it wraps, and reads it as an embedding.

    The hook is on that layer if it was registered before the adapter was put around it.
    """
    frame = m.frame
    if frame.name != "forward" or callee.identity not in m.globals.given:
        return False
    adapter = frame.function and frame.function.owner and frame.function.owner.node
    names = names_in(frame.source, adapter) if adapter else frozenset()
    is_embedding = _OWN_OPTION in names and f"self{_OWN_OPTION}" not in names
    return is_embedding and given.first() in list(frame.variables.values())[1:2]
