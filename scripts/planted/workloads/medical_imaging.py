"""One backward pass through MONAI's losses and its smaller networks."""

from functools import partial
from typing import Any

import torch

PACKAGE = "monai"
LOSSES = (
    "DiceLoss GeneralizedDiceLoss DiceCELoss DiceFocalLoss FocalLoss TverskyLoss SoftclDiceLoss "
    "HausdorffDTLoss AsymmetricUnifiedFocalLoss GlobalMutualInformationLoss JukeboxLoss SSIMLoss "
    "LocalNormalizedCrossCorrelationLoss"
)
PLANAR = {"spatial_dims": 2, "in_channels": 1, "out_channels": 2}
NETWORKS = {
    "UNet": {**PLANAR, "channels": (4, 8), "strides": (2,), "num_res_units": 1},
    "AttentionUnet": {**PLANAR, "channels": (4, 8), "strides": (2,)},
    "BasicUNet": {**PLANAR, "features": (4,) * 6},
    "SegResNet": PLANAR,
    "SegResNetDS": {**PLANAR, "init_filters": 4},
    "HighResNet": PLANAR,
    "VarAutoEncoder": {
        "spatial_dims": 2,
        "in_shape": (1, 32, 32),
        "out_channels": 1,
        "latent_size": 4,
        "channels": (4,),
        "strides": (2,),
    },
    "DynUNet": {
        **PLANAR,
        "kernel_size": (3, 3, 3),
        "strides": (1, 2, 2),
        "upsample_kernel_size": (2, 2),
        "filters": (4, 8, 8),
        "res_block": True,
    },
    "UNETR": {**PLANAR, "img_size": 32, "hidden_size": 24, "mlp_dim": 24, "feature_size": 4},
    "SwinUNETR": {**PLANAR, "feature_size": 12},
    "VQVAE": {
        **PLANAR,
        "channels": (4,),
        "num_res_channels": (4,),
        "downsample_parameters": ((2, 4, 1, 1),),
        "upsample_parameters": ((2, 4, 1, 1, 0),),
    },
    "AutoencoderKL": {
        **PLANAR,
        "channels": (4, 4),
        "num_res_blocks": 1,
        "attention_levels": (False, True),
        "norm_num_groups": 2,
    },
    "DenseNet": {**PLANAR, "init_features": 4, "growth_rate": 4, "block_config": (1, 1)},
    "MedNeXt": {**PLANAR, "init_filters": 4},
}


def through_loss(build: Any, **settings: Any) -> Any:
    model, target = torch.nn.Conv2d(1, 2, 1), torch.rand(2, 2, 16, 16).round()
    build(**settings)(model(torch.rand(2, 1, 16, 16)).softmax(1), target).sum().backward()
    return model


def through_network(build: Any, settings: Any) -> Any:
    model, side = build(**settings), 64 if "Swin" in build.__name__ else 32
    result = model(torch.rand(2, 1, side, side))
    sum(
        each.square().mean() for each in (result if isinstance(result, tuple) else [result])
    ).backward()
    return model


def workloads() -> dict[str, Any]:
    from monai import losses
    from monai.networks import nets

    found = {
        name: partial(through_network, getattr(nets, name), settings)
        for name, settings in NETWORKS.items()
    }
    for name in LOSSES.split():
        settings = {"spatial_dims": 2} if name.startswith(("Juke", "SSIM", "Local")) else {}
        found[name] = partial(through_loss, getattr(losses, name), **settings)
    return found
