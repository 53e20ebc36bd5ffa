"""One backward pass through small networks of diffusers."""

from functools import partial
from typing import Any

import torch

PACKAGE = "diffusers"
WIDTHS = {"block_out_channels": (8, 16), "layers_per_block": 1, "norm_num_groups": 4}
ATTENTION = {"num_attention_heads": 2, "attention_head_dim": 8, "num_layers": 1}


def through(name: str, settings: dict[str, Any], inputs: dict[str, Any]) -> Any:
    import diffusers

    model = getattr(diffusers, name)(**settings).train()
    given = {k: torch.randn(v) if isinstance(v, tuple) else v.clone() for k, v in inputs.items()}
    model(**given)[0].square().mean().backward()
    return model


def workloads() -> dict[str, Any]:
    image, step, text = (2, 4, 8, 8), torch.tensor([1, 2]), (2, 5, 16)
    planes = {"in_channels": 4, "out_channels": 4}
    plain = {
        "down_block_types": ("DownBlock2D", "AttnDownBlock2D"),
        "up_block_types": ("AttnUpBlock2D", "UpBlock2D"),
    }
    crossed = {
        "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
        "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"),
        "cross_attention_dim": 16,
    }
    coders = {
        "down_block_types": ("DownEncoderBlock2D",) * 2,
        "up_block_types": ("UpDecoderBlock2D",) * 2,
    }
    prompted = {"hidden_states": image, "timestep": step, "encoder_hidden_states": text}
    joint = ATTENTION | {"joint_attention_dim": 16, "pooled_projection_dim": 16}
    models: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "UNet2DModel": (
            WIDTHS | planes | plain | {"resnet_time_scale_shift": "scale_shift"},
            {"sample": image, "timestep": step},
        ),
        "UNet2DConditionModel": (
            WIDTHS | planes | crossed,
            {"sample": image, "timestep": step, "encoder_hidden_states": text},
        ),
        "AutoencoderKL": (WIDTHS | planes | coders, {"sample": image}),
        "VQModel": (WIDTHS | planes | coders, {"sample": image}),
        "AutoencoderTiny": (planes, {"sample": image}),
        "DiTTransformer2DModel": (
            ATTENTION | planes | {"sample_size": 8},
            {"hidden_states": image, "timestep": step, "class_labels": step},
        ),
        "PixArtTransformer2DModel": (
            ATTENTION | planes | {"sample_size": 8, "cross_attention_dim": 16},
            prompted,
        ),
        "SD3Transformer2DModel": (
            joint | planes | {"num_layers": 2, "sample_size": 8, "caption_projection_dim": 16},
            prompted | {"pooled_projections": (2, 16)},
        ),
        "FluxTransformer2DModel": (
            joint | {"in_channels": 4, "num_single_layers": 1, "axes_dims_rope": (2, 2, 4)},
            prompted
            | {
                "hidden_states": (2, 6, 4),
                "pooled_projections": (2, 16),
                "img_ids": (6, 3),
                "txt_ids": (5, 3),
            },
        ),
        "AuraFlowTransformer2DModel": (
            planes
            | {
                "sample_size": 8,
                "num_mmdit_layers": 1,
                "num_single_dit_layers": 1,
                "attention_head_dim": 8,
                "num_attention_heads": 2,
                "joint_attention_dim": 16,
                "caption_projection_dim": 16,
            },
            prompted,
        ),
        "SanaTransformer2DModel": (
            ATTENTION
            | planes
            | {
                "num_cross_attention_heads": 2,
                "cross_attention_head_dim": 8,
                "cross_attention_dim": 16,
                "caption_channels": 16,
            },
            prompted,
        ),
        "WanTransformer3DModel": (
            ATTENTION | planes | {"attention_head_dim": 12, "text_dim": 16, "ffn_dim": 16},
            prompted | {"hidden_states": (2, 4, 2, 8, 8)},
        ),
        "CogVideoXTransformer3DModel": (
            ATTENTION
            | planes
            | {
                "text_embed_dim": 16,
                "sample_width": 8,
                "sample_height": 8,
                "sample_frames": 1,
                "max_text_seq_length": 5,
            },
            prompted | {"hidden_states": (2, 1, 4, 8, 8)},
        ),
    }
    return {name: partial(through, name, *given) for name, given in models.items()}
