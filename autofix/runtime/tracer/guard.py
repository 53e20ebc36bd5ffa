"""Keeping the program from replacing checkpoints or, from a scratch copy, any user's file."""

from __future__ import annotations

import builtins
import functools
import hashlib
import io
import os
import shutil
from typing import Any, Callable

from .channel import FOLDER, SETTINGS, emit_once

_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".pkl", ".safetensors", ".bin", ".tar", ".th", ".npz")
_ROOT, _SCRATCH = SETTINGS["root"], SETTINGS["scratch"]
_TEMPORARY = os.path.dirname(FOLDER)
"""Holds the tracer and the scratch copy."""
_open, _unlink = open, os.unlink
_created: set[str] = set()
"""What this process made is its own to replace."""
_spared_folders: set[str] = set()
_saved_by_torch: set[str | None] = set()


class _Wrapper:
    """Like a builtin and unlike a function, it does not become a method when a class holds it."""

    def __init__(self, original: Callable[..., Any], guard: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._call = functools.partial(guard, original)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _real(path: Any, follow: bool = True) -> str | None:
    if not isinstance(path, (str, bytes, os.PathLike)):
        return None
    name = os.fsdecode(path)
    if follow:
        return os.path.realpath(name)
    folder, last = os.path.split(name.rstrip(os.sep))
    return os.path.join(os.path.realpath(folder), last)


def twin(real: str) -> str | None:
    """The scratch copy's counterpart of a path in the user's tree."""
    if not _SCRATCH or not _is_within(real, _ROOT) or _is_within(real, _TEMPORARY):
        return None
    path = os.path.normpath(os.path.join(_SCRATCH, os.path.relpath(real, _ROOT)))
    # A folder that was linked rather than copied leads back to the user's own.
    return (
        path if _is_within(os.path.realpath(os.path.dirname(path)), _TEMPORARY) else _stand_in(real)
    )


def _stand_in(real: str) -> str:
    digest = hashlib.sha256(os.fsencode(real)).hexdigest()[:16]
    return os.path.join(FOLDER, "diverted", f"{digest}-{os.path.basename(real)}")


def _is_precious(real: str, is_checkpoint: bool = False) -> bool:
    is_checkpoint = is_checkpoint or real.lower().endswith(_CHECKPOINTS)
    is_ours = real in _created or _is_within(real, _TEMPORARY)
    return is_checkpoint and not is_ours and os.path.isfile(real) and os.path.getsize(real) > 0


def _for_reading(path: Any) -> Any:
    real = _real(path)
    moved = (twin(real), _stand_in(real)) if real else ()
    return next((each for each in moved if each and os.path.exists(each)), path)


def _for_writing(path: Any, keeps_content: bool = False, is_checkpoint: bool = False) -> Any:
    real = _real(path)
    if real is None:
        return path
    target = twin(real)
    if target is None and _is_precious(real, is_checkpoint):
        emit_once("spared", path=real)
        target = _stand_in(real)
    if target is None:
        if not os.path.exists(real):
            _created.add(real)
        return path
    if os.path.islink(target):
        _unlink(target)
    if keeps_content and not os.path.exists(target) and os.path.isfile(real):
        with _open(real, "rb") as old, _open(target, "wb") as new:
            shutil.copyfileobj(old, new)
    return target


def _guard_open(original: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    if any(letter in mode for letter in "wax+"):
        file = _for_writing(file, keeps_content="w" not in mode)
    else:
        file = _for_reading(file)
    return original(file, mode, *args, **kwargs)


def _is_kept(real: str | None) -> bool:
    """Whether the program must not take this away, being the user's file or holding one."""
    if real is None or _is_within(real, _TEMPORARY):
        return False
    inside = (os.path.join(top, name) for top, _, names in os.walk(real) for name in names)
    is_kept = twin(real) is not None or _is_precious(real) or any(map(_is_precious, inside))
    if is_kept and os.path.lexists(real):
        emit_once("spared", path=real)
        _spared_folders.add(real)
    return is_kept


def _guard_remove(original: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
    is_kept = kwargs.get("dir_fd") is None and _is_kept(_real(path, follow=False))
    return None if is_kept else original(path, *args, **kwargs)


def _guard_rename(original: Any, src: Any, dst: Any, **kwargs: Any) -> Any:
    real = _real(src, follow=False)
    if real is None or any(value is not None for value in kwargs.values()):
        return original(src, dst, **kwargs)
    is_own_link = os.path.islink(dst) and twin(_real(dst, follow=False) or "") is None
    target = dst if is_own_link else _for_writing(dst, is_checkpoint=real in _saved_by_torch)
    source = _for_reading(src) if twin(real) else src
    if os.path.islink(source) and _is_within(_real(source, follow=False) or "", _TEMPORARY):
        return original(source, target)  # Moving a link to bulky data leaves the data alone.
    if source is src and twin(real):
        shutil.copyfile(src, target)  # The user's file stays where it is.
        return None
    if target is dst and source is src:
        return original(src, dst)
    # The stand-in may lie on another file system.
    if os.path.isdir(source):
        return original(source, target)
    shutil.copyfile(source, target)
    return _unlink(source)


def _guard_mkdir(original: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
    real = _real(path, follow=False) if kwargs.get("dir_fd") is None else None
    if real in _spared_folders:
        return None  # The program believes that it has removed this folder.
    target = real and twin(real)
    if target and os.path.isdir(target) and not os.path.exists(path):
        return None
    return original(target or path, *args, **kwargs)


def _guard_save(original: Any, obj: Any, f: Any, *args: Any, **kwargs: Any) -> Any:
    _saved_by_torch.add(_real(f))
    return original(obj, _for_writing(f, is_checkpoint=True), *args, **kwargs)


def _guard_load(original: Any, f: Any, *args: Any, **kwargs: Any) -> Any:
    return original(_for_reading(f), *args, **kwargs)


def _guard_safetensors(original: Any, tensors: Any, filename: Any, *args: Any, **kw: Any) -> Any:
    return original(tensors, _for_writing(filename, is_checkpoint=True), *args, **kw)


def _wrap(module: Any, name: str, guard: Callable[..., Any]) -> None:
    original = getattr(module, name)
    wrapper = _Wrapper(original, guard)
    setattr(module, name, wrapper)
    if original in os.supports_dir_fd:
        os.supports_dir_fd.add(wrapper)


def guard_files() -> None:
    _wrap(builtins, "open", _guard_open)
    _wrap(io, "open", _guard_open)
    _wrap(os, "mkdir", _guard_mkdir)
    for module, name in ((os, "remove"), (os, "unlink"), (os, "rmdir"), (shutil, "rmtree")):
        _wrap(module, name, _guard_remove)
    for name in ("rename", "replace"):
        _wrap(os, name, _guard_rename)


def guard_torch(torch: Any) -> None:
    """These write from C++, past `open`."""
    for module in (torch, torch.serialization):
        _wrap(module, "save", _guard_save)
        _wrap(module, "load", _guard_load)
    _wrap(torch.jit, "save", _guard_save)


def guard_safetensors(module: Any) -> None:
    _wrap(module, "save_file", _guard_safetensors)
    _wrap(
        module, "load_file", lambda load, filename, *a, **k: load(_for_reading(filename), *a, **k)
    )
