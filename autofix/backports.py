"""What Python 3.10 lacks."""

from __future__ import annotations

import ast
import sys
from typing import Any

__all__ = ["StrEnum", "TryStar", "load_toml"]

if sys.version_info >= (3, 11):
    from ast import TryStar
    from enum import StrEnum
else:
    from enum import Enum

    class StrEnum(str, Enum):
        __str__ = str.__str__
        __format__ = str.__format__  # type: ignore[assignment]

    class TryStar(ast.Try):
        """No tree holds one, as `except*` does not parse."""


def load_toml(text: str) -> dict[str, Any]:
    """Raises ValueError. The parser is imported late, as most runs read no TOML."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    loaded: dict[str, Any] = tomllib.loads(text)
    return loaded
