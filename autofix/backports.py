"""What Python 3.10 lacks."""

from __future__ import annotations

import ast
import sys

__all__ = ["StrEnum", "TryStar"]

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
