"""One training step of each language model in transformers, shrunk to toy size."""

from functools import partial
from typing import Any

import torch

PACKAGE = "transformers"
SMALL = {
    32: "hidden_size d_model n_embd embedding_size dim intermediate_size ffn_dim d_ff "
    "encoder_ffn_dim decoder_ffn_dim moe_intermediate_size "
    "shared_expert_intermediate_size hidden_dim",
    2: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers "
    "num_decoder_layers num_attention_heads num_key_value_heads n_head n_heads num_heads "
    "encoder_attention_heads decoder_attention_heads num_experts_per_tok",
    4: "num_local_experts num_experts n_routed_experts",
    16: "head_dim d_kv",
    128: "vocab_size",
}
MOST_PARAMETERS = 3_000_000


def step(kind: Any, head: Any) -> Any:
    import transformers

    defaults = transformers.AutoConfig.for_model(kind).to_dict()
    sizes = {
        name: size for size, names in SMALL.items() for name in names.split() if name in defaults
    }
    tokens = {
        name: 1
        for name, value in defaults.items()
        if name.endswith("_token_id") and value is not None
    }
    config = transformers.AutoConfig.for_model(kind, **sizes, **tokens)
    build = partial(getattr(transformers, head).from_config, config, attn_implementation="eager")
    with torch.device("meta"):
        if sum(each.numel() for each in build().parameters()) > MOST_PARAMETERS:
            raise ValueError("too large")
    model, ids = build().train(), torch.randint(3, 100, (2, 8))
    model(input_ids=ids, labels=ids).loss.backward()
    return model


def workloads() -> dict[str, Any]:
    import transformers
    from transformers.models.auto import modeling_auto as auto

    transformers.logging.set_verbosity_error()
    heads = {
        "AutoModelForMaskedLM": auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
        "AutoModelForCausalLM": auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
        "AutoModelForSeq2SeqLM": auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    }
    return {kind: partial(step, kind, head) for head, kinds in heads.items() for kind in kinds}
