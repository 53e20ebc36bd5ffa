"""What tells a dialect from the running Python."""

from typing import NamedTuple

CELL_MARK = "# \U0010fd00 cell"
"""Ends the line that opens each cell of a notebook. Only such a text may hold IPython's syntax."""


class OldSyntax(NamedTuple):
    line: int
    description: str


WRITTEN_MODULE = "__writefile__"
"""The variable that is assigned the module's name at the top of a `%%writefile` cell."""
