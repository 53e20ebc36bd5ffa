"""`autofix server`."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Annotated

import typer

from autofix.workspace.errors import WorkspaceError


def register(app: typer.Typer) -> None:
    app.command("server")(server_command)


def server_command(
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,  # some clients add it
) -> None:
    """Serve an editor over standard input and output, as a language server."""
    if find_spec("pygls") is None:
        raise WorkspaceError(
            "the server needs pygls. Install autofix with its `server` extra, or run "
            "`pipx inject torch-autofix pygls`."
        )
    from autofix.server.protocol import Server

    Server().serve()
