"""One training step of a small decoder under each of many options of x-transformers."""

from functools import partial
from typing import Any

import torch

PACKAGE = "x_transformers"
SWITCHES = (
    "use_rmsnorm use_scalenorm use_simple_rmsnorm ff_glu ff_relu_squared attn_gate_values macaron "
    "attn_qk_norm rel_pos_bias alibi_pos_bias rotary_pos_emb rotary_xpos dynamic_pos_bias "
    "residual_attn gate_residual scale_residual sandwich_norm use_layerscale attn_head_scale "
    "attn_pre_talking_heads attn_use_cope attn_softclamp_logits attn_selective attn_laser "
    "add_value_residual unet_skips attn_sigmoid attn_cog_signed shift_tokens attn_flash"
)


def step(switch: str) -> Any:
    from x_transformers import AutoregressiveWrapper, Decoder, TransformerWrapper

    layers = Decoder(dim=32, depth=2, heads=2, attn_cope_max_pos=8, **{switch: True})
    model = AutoregressiveWrapper(
        TransformerWrapper(num_tokens=16, max_seq_len=8, attn_layers=layers)
    )
    model(torch.randint(1, 16, (2, 8))).backward()
    return model


def workloads() -> dict[str, Any]:
    return {switch: partial(step, switch) for switch in SWITCHES.split()}
