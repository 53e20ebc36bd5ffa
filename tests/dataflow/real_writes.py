"""Which of a program's writes real torch shows to hit a saved tensor, or refuses."""

import ast
import re
import sys
import warnings
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

REFUSALS = "leaf Variable|is being modified inplace"


def _line_of_write(frame):
    """For an in-place layer, it is the line that built the layer."""
    while frame.f_code.co_filename != "main.py":
        if getattr(layer := frame.f_locals.get("self"), "inplace", False):
            return layer.built_at
        frame = frame.f_back
    return frame.f_lineno


def _storage(tensor):
    return tensor.untyped_storage()._cdata


class _Watcher(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.saved, self.written, self.harmful = {}, set(), set()

    def save(self, tensor):
        self.saved[_storage(tensor)] = tensor.untyped_storage()
        return tensor

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        first = func._schema.arguments[:1]
        is_written = first and first[0].alias_info and first[0].alias_info.is_write
        if isinstance(target := args[0] if is_written else kwargs.get("out"), torch.Tensor):
            self.written.add(line := _line_of_write(sys._getframe()))
            if _storage(target) in self.saved:
                self.harmful.add(line)
        return func(*args, **kwargs)


def real_writes(text):
    """The lines that wrote to a tensor, and those of them that did harm. An error ends the run."""
    watcher, build = _Watcher(), torch.nn.Module.__init__

    def noting_line(self):
        build(self)
        frame = sys._getframe()
        while frame.f_code.co_filename != "main.py":
            frame = frame.f_back
        self.built_at = frame.f_lineno

    with (
        warnings.catch_warnings(action="ignore"),
        patch.object(torch.nn.Module, "__init__", noting_line),
        torch.autograd.graph.saved_tensors_hooks(watcher.save, lambda tensor: tensor),
        watcher,
    ):
        try:
            code = compile(ast.parse(text), "main.py", "exec")
            exec(code, {"__name__": "__main__", "print": lambda *_: None})
        except Exception as error:
            trace = error.__traceback__
            while trace.tb_next:
                trace = trace.tb_next
            if re.search(REFUSALS, str(error)) and "has been modified" not in str(error):
                watcher.harmful.add(_line_of_write(trace.tb_frame))
    return watcher.written, watcher.harmful
