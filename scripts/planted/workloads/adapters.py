"""One training step of a small network under each of peft's adapters."""

from functools import partial
from typing import Any

import torch

PACKAGE = "peft"
KINDS = "Lora LoHa LoKr OFT BOFT Vera FourierFT HRA VBLoRA IA3 AdaLora RandLora C3A Miss Shira Road"
SETTINGS: dict[str, dict[str, Any]] = {
    "IA3": {"feedforward_modules": ["2"]},
    "AdaLora": {"total_step": 10},
    "FourierFT": {"n_frequency": 8},
    "VBLoRA": {"vector_length": 8},
    "C3A": {"block_size": 8},
    "Shira": {"r": 2},
}


def step(config: Any) -> Any:
    import peft

    layers = torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64)
    model = peft.get_peft_model(torch.nn.Sequential(*layers), config())
    model(torch.randn(4, 64)).square().mean().backward()
    return model


def workloads() -> dict[str, Any]:
    import peft

    def configured(kind: str, **settings: Any) -> Any:
        config = getattr(peft, f"{kind}Config")
        return partial(step, partial(config, target_modules=["0", "2"], **settings))

    found = {kind: configured(kind, **SETTINGS.get(kind, {})) for kind in KINDS.split()}
    return found | {"Dora": configured("Lora", use_dora=True)}
