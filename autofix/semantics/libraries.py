"""What is known of the packages that a project imports."""

from __future__ import annotations

import sys
from functools import cache
from pathlib import Path

MODELS = {
    "torch.distributions": "distributions",
    "torch": "torch",
    "torchvision": "torchvision",
    "lightning": "lightning",
    "pytorch_lightning": "lightning",
    "lightning_fabric": "lightning",
    "contextlib": "contextlib",
    "accelerate": "accelerate",
    "transformers": "transformers",
    "peft": "transformers",
}
"""The file in models/ that describes a package, for the longest prefix first."""

ARRAY_LIBRARIES = frozenset({"numpy", "scipy", "pandas", "sklearn", "cv2", "skimage"})
INERT_LIBRARIES = ARRAY_LIBRARIES | {
    *("argparse", "cupy", "datetime", "flax", "glob", "gym", "gymnasium", "h5py", "jax", "json"),
    *("keras", "logging", "math", "matplotlib", "mxnet", "os", "paddle", "pathlib", "PIL", "re"),
    *("seaborn", "shutil", "sys", "tensorboardX", "tensorflow", "time", "wandb", "warnings"),
}
"""Nothing that these return carries a torch graph."""

_NEVER_THE_PROJECTS = frozenset({"torch", "torchvision", "numpy", "scipy", "tqdm", "einops"})
# Projects do name files after the rarer standard modules (parser, code, profile, test).
_COMMON_STANDARD = frozenset(
    {"abc", "collections", "contextlib", "copy", "dataclasses", "enum", "functools", "itertools"}
    | {"operator", "random", "types", "typing"}
) | (INERT_LIBRARIES & sys.stdlib_module_names)


def is_known_library(top_level: str) -> bool:
    """Whether a file of this name somewhere in a project is not what the import means."""
    return top_level in _NEVER_THE_PROJECTS or top_level in _COMMON_STANDARD


def model_for(dotted: str) -> str | None:
    if dotted == "torch.utils.checkpoint":
        return None  # the module, which holds a function of the same name
    return next((model for name, model in MODELS.items() if dotted.startswith(f"{name}.")), None)


@cache
def model_text(model: str) -> str:
    return (Path(__file__).with_name("models") / f"{model}.pymodel").read_text("utf-8")
