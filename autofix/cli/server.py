"""`autofix server`."""

from __future__ import annotations

from importlib.util import find_spec

import click

from autofix.workspace.errors import WorkspaceError


@click.command("server")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some clients add it
def server_command() -> None:
    """Serve an editor over standard input and output, as a language server."""
    if find_spec("pygls") is None:
        raise WorkspaceError(
            "the server needs pygls. Install autofix with its `server` extra, or run "
            "`pipx inject torch-autofix pygls`."
        )
    from autofix.server.protocol import Server

    Server().serve()
