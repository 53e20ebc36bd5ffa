"""Naming the layer that writes, where that is a part of an installed package."""

from __future__ import annotations

import os
import sys
from types import FrameType

import torch

from . import stacks

built_in: dict[int, str] = {}
"""For each in-place layer that a package has built, the file and line that did."""
_TORCH_OR_PYTHON = os.path.dirname(torch.__file__) + os.sep, stacks.TRACER_FOLDER, "<"


def innermost_line() -> str:
    """The package's line that called torch, like `timm/layers/mlp.py:44`, or "" for the user's."""
    for frame in stacks.library_frames():
        path, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        if stacks.is_installed(path) and not path.startswith(_TORCH_OR_PYTHON):
            depth = module.count(".") + 1 + path.endswith("__init__.py")
            return f"{'/'.join(path.split(os.sep)[-depth:])}:{frame.f_lineno}"
    return ""


def running_layer() -> str:
    """The running layer, like "`layer2.0.act1` (timm/models/resnet.py:71)", if a package's."""
    modules = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_name == "_call_impl":
            modules.append(frame.f_locals.get("self"))
        frame = frame.f_back
    line = (modules and built_in.get(id(modules[0]))) or innermost_line()
    outermost_first = (each for each in reversed(modules) if isinstance(each, torch.nn.Module))
    named = (pair for each in outermost_first for pair in torch.nn.Module.named_modules(each))
    path = next((name for name, each in named if each is modules[0]), "") if line else ""
    return f"`{path}` ({line})" if path else line
