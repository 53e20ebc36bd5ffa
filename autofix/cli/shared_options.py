"""Options that the plain command shares with the named ones."""

from __future__ import annotations

from typing import Annotated

import typer

Verbose = Annotated[
    bool,
    typer.Option(
        "--verbose", "-v", help="Show every finding in full, with its calls and torch's error."
    ),
]
