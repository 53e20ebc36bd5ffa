"""What autograd has saved, and the old values of whatever is written afterwards."""

from __future__ import annotations

import threading
import weakref
from contextlib import nullcontext
from typing import Any, Iterable

import torch

from . import packages, stacks
from .channel import emit
from .patches import patch
from .stacks import Stack

_MOST_WRITES = 4
_SHARDERS = (
    "torch.distributed.fsdp",
    "torch.distributed._composable.fsdp",
    "deepspeed",
    "fairscale",
)
_LOW_PRECISIONS = {torch.bfloat16, torch.float16, torch.float32}
"""The low-precision dtypes that no saved tensor has had yet."""
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_without_modes: Any = torch._C._DisableTorchDispatch
next_node_number: Any = getattr(torch._C._autograd, "_get_sequence_nr", None)
"""Nodes are numbered as each thread makes them, which serves as a clock."""


class ThreadState(threading.local):
    def __init__(self) -> None:
        self.is_stepping = self.stamps_nodes = False
        self.last_node = -1
        self.node_stacks: dict[int, Stack] = {}
        """Where the latest nodes were made."""


local = ThreadState()
passes_begun = 0
"""The clock that all threads share. Their node numbers cannot be compared with each other."""
layer_sites: dict[int, Stack] = {}
"""Where each in-place layer got its flag."""
_live: dict[int, set[weakref.ref[Save]]] = {}
"""By storage, the saves that a backward pass may still need."""


class Write:
    __slots__ = ("flagged", "is_step", "layer", "operation", "stack", "through")

    def __init__(self, operation: str, is_step: bool) -> None:
        self.operation, self.is_step = operation, is_step
        self.stack = stacks.here()
        self.through, self.layer = "", "" if is_step else packages.running_layer()
        self.flagged: Stack = ()
        for frame in stacks.library_frames():
            code = frame.f_code
            if code.co_name == "load_state_dict":
                self.through = "load"
            elif "inplace" in code.co_varnames[: code.co_argcount]:
                self.through = "layer"
            elif code.co_name == "forward" and self.through == "layer":
                self.flagged = self.flagged or layer_sites.get(id(frame.f_locals.get("self")), ())


class Save:
    __slots__ = (
        "__weakref__",
        "attributes",
        "freed_by",
        "handle",
        "is_result",
        "is_weight",
        "old_values",
        "original",
        "passes_before",
        "stack",
        "storage",
        "tensor",
        "version",
        "writes",
    )

    def __init__(self, tensor: torch.Tensor) -> None:
        self.storage = storage_of(tensor)
        self.handle = weakref.ref(self)
        self.version = tensor._version
        self.stack, self.passes_before = stacks.here(), passes_begun
        self.is_result = next_node_number is not None and local.last_node == next_node_number()
        self.is_weight = isinstance(tensor._base, torch.nn.Parameter)
        self.old_values: torch.Tensor | None = None
        self.writes: list[tuple[Write, int]] = []
        """The writes since the save, each with the version that it found."""
        self.freed_by: Any = None
        self.original, self.attributes = weakref.ref(tensor), vars(tensor) or None
        if tensor.dtype in _LOW_PRECISIONS:
            _LOW_PRECISIONS.discard(tensor.dtype)
            emit("precision", dtype=str(tensor.dtype))
        self.tensor: torch.Tensor
        # Holding anything but a parameter itself could tie a node to itself for ever.
        if isinstance(tensor, torch.nn.Parameter):
            self.tensor, self.is_weight = tensor, True
        elif type(tensor) in _PLAIN:
            guard = _without_modes()  # In torch 2.0 it acts for as long as it lives.
            with guard if hasattr(guard, "__enter__") else nullcontext():
                self.tensor = tensor.detach()
            del guard
        else:
            self.tensor = tensor.detach()
        if self.storage:
            _live.setdefault(self.storage, set()).add(self.handle)

    def retire(self, live: dict[int, set[weakref.ref[Save]]] = _live) -> None:
        # The default keeps the table within reach while the interpreter shuts down.
        handles = live.get(self.storage)
        if handles is not None:
            handles.discard(self.handle)
            if not handles:
                live.pop(self.storage, None)

    __del__ = retire

    def loud_writes(self) -> list[Write]:
        """The writes that moved this tensor's version."""
        later = [version for _, version in self.writes[1:]] + [self.tensor._version]
        return [write for (write, before), after in zip(self.writes, later) if after != before]

    def has_new_values(self) -> bool:
        old, new = self.old_values, self.tensor.detach()
        if old is None or old.shape != new.shape:
            return old is not None
        return bool(((old != new) & ((old == old) | (new == new))).any())  # NaN stays NaN


def storage_of(tensor: torch.Tensor) -> int:
    try:
        return int(tensor.untyped_storage()._cdata)
    except (RuntimeError, NotImplementedError, ValueError):
        return 0  # Sparse, lazy and wrapped tensors have none; their versions are still checked.


def before_write(tensors: Iterable[torch.Tensor], operation: str) -> None:
    write = None
    copies: dict[object, torch.Tensor] = {}  # A recurrent layer saves one weight many times.
    for tensor in tensors:
        for handle in tuple(_live.get(storage_of(tensor), ())):
            save = handle()
            if save is None:
                continue
            if write is None and _is_sharding():
                return
            write = write or Write(operation, local.is_stepping)
            if save.old_values is None:
                own = save.tensor
                view = _view_of(own)
                if view not in copies:
                    copies[view] = own.detach().clone()
                save.old_values = copies[view]
            is_new = all(known.stack != write.stack for known, _ in save.writes)
            if is_new and len(save.writes) < _MOST_WRITES:
                save.writes.append((write, save.tensor._version))


def _view_of(tensor: torch.Tensor) -> object:
    """A key that two tensors share only if they read the same memory in the same way."""
    if type(tensor) not in _PLAIN or tensor.is_nested or tensor.is_complex():
        return id(tensor)
    return tensor.data_ptr(), tensor.device, tensor.shape, tensor.stride(), tensor.dtype


def _is_sharding() -> bool:
    """FSDP frees a saved weight, and gathers the same values into it before they are needed."""
    modules = (frame.f_globals.get("__name__", "") for frame in stacks.library_frames())
    if is_sharding := any(each.startswith(_SHARDERS) for each in modules):
        stacks.blind("sharding")
    return is_sharding


def follow_data_assignment() -> None:
    """Torch keeps a saved input itself, so after `h.data = x` its backward pass reads `x`."""
    data: Any = vars(torch.Tensor.__base__)["data"]

    def assign(tensor: torch.Tensor, value: torch.Tensor) -> None:
        saves = [handle() for handle in tuple(_live.get(storage_of(tensor), ()))]
        data.__set__(tensor, value)
        for save in saves:
            is_twin = save and save.original() is tensor and save.tensor is not tensor
            if save and is_twin and not save.is_result:
                data.__set__(save.tensor, value)

    patch(torch.Tensor, "data", property(data.__get__, assign))


def watch_layer_flags() -> None:
    set_attribute = torch.nn.Module.__setattr__

    def note_flag(module: torch.nn.Module, name: str, value: Any) -> None:
        if name == "inplace" and value is True:
            if id(module) not in layer_sites:
                weakref.finalize(module, layer_sites.pop, id(module), None)
                weakref.finalize(module, packages.built_in.pop, id(module), None)
            layer_sites[id(module)] = stacks.here()
            packages.built_in[id(module)] = packages.innermost_line()
        set_attribute(module, name, value)

    patch(torch.nn.Module, "__setattr__", note_flag)
