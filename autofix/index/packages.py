"""The packages that are known by name."""

from __future__ import annotations

import re
import sys

ARRAY_LIBRARIES = frozenset({"numpy", "scipy", "pandas", "sklearn", "cv2", "skimage"})
INERT_LIBRARIES = ARRAY_LIBRARIES | {
    *("argparse", "cupy", "datetime", "flax", "glob", "gym", "gymnasium", "h5py", "jax", "json"),
    *("keras", "logging", "math", "matplotlib", "mxnet", "os", "paddle", "pathlib", "PIL", "re"),
    *("seaborn", "shutil", "sys", "tensorboardX", "tensorflow", "time", "wandb", "warnings"),
}
"""Nothing that these return carries a torch graph."""

CONVERTS_ITS_ARGUMENT = frozenset(
    {"array", "asarray", "mean", "average", "median", "std", "var", "sum", "stack", "vstack"}
    | {"hstack", "concatenate", "exp", "log", "sqrt", "isnan", "clip", "max", "min", "percentile"}
)
"""The functions of numpy that make an array of their first argument."""

COMPILERS = frozenset({"jax", "numba", "taichi", "tensorflow", "tilelang", "triton", "warp"})
"""What runs under their decorators is not torch's to record."""

EMBEDDING_GETTER = "get_input_embeddings"
"""The method by which a model of transformers gives its embedding table."""

_NEVER_THE_PROJECTS = frozenset({"torch", "torchvision", "numpy", "scipy", "tqdm", "einops"})
# Projects do name files after the rarer standard modules (parser, code, profile, test).
_COMMON_STANDARD = frozenset(
    {"abc", "collections", "contextlib", "copy", "dataclasses", "enum", "functools", "itertools"}
    | {"operator", "random", "types", "typing"}
) | (INERT_LIBRARIES & sys.stdlib_module_names)


def is_known_library(top_level: str) -> bool:
    """Whether a file of this name somewhere in a project is not what the import means."""
    return top_level in _NEVER_THE_PROJECTS or top_level in _COMMON_STANDARD


_DESCRIBED_WHOLE = frozenset(
    {"abstract", "accelerate", "einops", "lightning", "lightning_fabric", "pytorch_lightning"}
    | {"hydra", "omegaconf", "torch", "tqdm"}
)
_WITHOUT_LAYERS = frozenset(
    {"apex", "datasets", "deepspeed", "huggingface_hub", "mlflow", "optuna", "ray", "safetensors"}
    | {"tensorboard", "tokenizers", "torchinfo", "torchsummary", "typing_extensions", "yaml"}
)
_NEVER_READ = (
    _DESCRIBED_WHOLE | _WITHOUT_LAYERS | INERT_LIBRARIES | COMPILERS | sys.stdlib_module_names
)
_PART_WITHOUT_LAYERS = re.compile(
    r"\.(?:callbacks|data|datasets|generation|hub|loader|logger|logging|optim|optimization"
    r"|pipelines|transforms|(?:tokenization|processing|image_processing|trainer)\w*"
    r"|\w*(?:Tokenizer|ImageProcessor|AutoProcessor|Arguments|Parser)\w*)(?:\.|$)"
)


def may_be_read(module: str) -> bool:
    """Whether the source of a module from outside the project may show what tensors are saved."""
    package = module.partition(".")[0]
    return bool(package) and package not in _NEVER_READ and not _PART_WITHOUT_LAYERS.search(module)


def is_always_there(package: str) -> bool:
    return package in ("torch", "numpy") or package in sys.stdlib_module_names
