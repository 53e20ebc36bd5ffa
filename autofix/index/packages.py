"""The packages that are known by name."""

from __future__ import annotations

import sys

ARRAY_LIBRARIES = frozenset({"numpy", "scipy", "pandas", "sklearn", "cv2", "skimage"})
INERT_LIBRARIES = ARRAY_LIBRARIES | {
    *("argparse", "cupy", "datetime", "flax", "glob", "gym", "gymnasium", "h5py", "jax", "json"),
    *("keras", "logging", "math", "matplotlib", "mxnet", "os", "paddle", "pathlib", "PIL", "re"),
    *("seaborn", "shutil", "sys", "tensorboardX", "tensorflow", "time", "wandb", "warnings"),
}
"""Nothing that these return carries a torch graph."""

COMPILERS = frozenset({"jax", "numba", "taichi", "tensorflow", "tilelang", "triton", "warp"})
"""What runs under their decorators is not torch's to record."""

_NEVER_THE_PROJECTS = frozenset({"torch", "torchvision", "numpy", "scipy", "tqdm", "einops"})
# Projects do name files after the rarer standard modules (parser, code, profile, test).
_COMMON_STANDARD = frozenset(
    {"abc", "collections", "contextlib", "copy", "dataclasses", "enum", "functools", "itertools"}
    | {"operator", "random", "types", "typing"}
) | (INERT_LIBRARIES & sys.stdlib_module_names)


def is_known_library(top_level: str) -> bool:
    """Whether a file of this name somewhere in a project is not what the import means."""
    return top_level in _NEVER_THE_PROJECTS or top_level in _COMMON_STANDARD
