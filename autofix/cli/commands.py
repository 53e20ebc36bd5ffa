"""The options and help of each command. The work is done elsewhere, and imported on demand."""

from __future__ import annotations

from importlib import import_module
from typing import Annotated

import typer

from autofix import __version__
from autofix.cli.request import COMMAND_MODULES, FixRequest, Format

_EPILOG = """\b
Other commands:
  autofix explain LOG [PATH]    Start from a crash log.
  autofix run -- COMMAND...     Trace a real run.
  autofix verify -- COMMAND...  Check that the fixes keep the gradients.
  autofix bot [PATH]            Open pull requests.
  autofix rules [RULE]          List the rules, or explain one.

To check a folder that has a command's name, write it as ./rules.

Exit status: 0 when no finding is left; 1 when findings remain (in a dry run, any); 2 for a wrong
call or a failure.
"""


def _new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


# An app of its own, because a group with subcommands cannot also take any number of paths.
default_command = _new_app()


def _print_version(requested: bool) -> None:
    if requested:
        typer.echo(f"autofix {__version__}")
        raise typer.Exit


@default_command.command(epilog=_EPILOG)
def fix_command(
    context: typer.Context,
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH", help="Files or folders. Nothing outside them is edited."),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Change nothing: print the patch, and the report on standard error."
        ),
    ] = False,
    unsafe_fixes: Annotated[
        bool,
        typer.Option("--unsafe-fixes", help="Also apply fixes that may change what is trained."),
    ] = False,
    output_format: Annotated[
        Format, typer.Option("--format", help="The form of the report.")
    ] = Format.TEXT,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Neither read nor write a cache.")
    ] = False,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find PyTorch autograd bugs without running the program, and apply the safe fixes."""
    if not paths:
        # Options with no path are a slip, which must not look like a clean run to a script.
        typer.echo(context.get_help(), err=True)
        context.fail("Missing PATH. To check the current folder, give `.`")

    from autofix.cli.fix import fix

    request = FixRequest(
        tuple(paths),
        dry_run=dry_run,
        unsafe_fixes=unsafe_fixes,
        no_cache=no_cache,
        format=output_format,
    )
    raise typer.Exit(fix(request))


def named_command(name: str) -> typer.Typer:
    """An app that knows the command of this name."""
    app = _new_app()
    # Without a callback, typer would make a lone command the whole program.
    app.callback()(lambda: None)
    import_module(COMMAND_MODULES[name]).register(app)
    return app
