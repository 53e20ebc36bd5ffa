"""Listening in on torch's methods, without ever failing the program."""

from __future__ import annotations

import functools
from typing import Any, Callable

from .. import cuda_graphs
from ..channel import emit_once
from ..patches import patch

is_deaf = False


def guarded(listener: Callable[..., Any]) -> Callable[..., None]:
    """Wrap a listener so that its first error ends all listening, as the facts then have gaps."""

    @functools.wraps(listener)
    def listen(*args: Any, **kwargs: Any) -> None:
        global is_deaf
        if is_deaf or cuda_graphs.is_capturing:
            return
        try:
            listener(*args, **kwargs)
        except Exception as error:
            is_deaf = True
            emit_once("learning-failed", error=f"{type(error).__name__}: {error}"[:200])

    return listen


def after(owner: Any, name: str, listener: Callable[..., Any]) -> None:
    """The listener gets the method's result, and then its positional arguments."""
    method, listen = getattr(owner, name), guarded(listener)

    @functools.wraps(method)
    def heard(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        listen(result, *args)
        return result

    patch(owner, name, staticmethod(heard) if name == "__new__" else heard)
