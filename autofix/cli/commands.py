"""The options and help of each command. The work is done elsewhere, and imported on demand."""

from __future__ import annotations

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from autofix import __version__
from autofix.checking.request import FixRequest, Format
from autofix.cli.command_names import COMMAND_MODULES
from autofix.cli.shared_options import Verbose

_EPILOG = """\b
Other commands:
  autofix apply PATCH           Apply a saved patch.
  autofix explain LOG [PATH]    Start from a crash log.
  autofix run -- COMMAND...     Trace a real run.
  autofix verify -- COMMAND...  Check that the fixes keep the gradients.
  autofix bot [PATH]            Open pull requests.
  autofix server                Serve an editor, as a language server.
  autofix rules [RULE]          List the rules, or explain one.

To check a folder that has a command's name, write it as ./rules.

Exit status: 0 when no bug is left, 1 when a bug remains or a dry run finds one, and 2 for a wrong
call or a failure. A warning gives 1 only if you name its rule with --select.
"""


def _new_app() -> typer.Typer:
    return typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


class _DefaultCommand(TyperCommand):
    """Takes paths, but hands a line that starts with a command's name to that command.

    A group with subcommands could not also take any number of paths.
    """

    def make_context(
        self, info_name: str | None, args: list[str], parent: Any = None, **extra: Any
    ) -> Any:
        if not args or args[0] not in COMMAND_MODULES:
            return super().make_context(info_name, args, parent, **extra)
        group = _new_app()
        # Without a callback, typer would make a lone command the whole program.
        group.callback()(lambda: None)
        import_module(COMMAND_MODULES[args[0]]).register(group)
        return typer.main.get_command(group).make_context(info_name, args, parent, **extra)

    def invoke(self, ctx: Any) -> Any:
        return super().invoke(ctx) if ctx.command is self else ctx.command.invoke(ctx)


app = _new_app()


def _print_version(requested: bool) -> None:
    if requested:
        typer.echo(f"autofix {__version__}")
        raise typer.Exit


def _complete_command(incomplete: str) -> list[str]:
    """Where this offers nothing, the shell completes paths."""
    return [name for name in COMMAND_MODULES if incomplete and name.startswith(incomplete)]


def _complete_rule(incomplete: str) -> list[str]:
    from autofix.rule import load_rules

    earlier, comma, start = incomplete.rpartition(",")
    return [earlier + comma + rule.name for rule in load_rules() if rule.name.startswith(start)]


def _split(values: list[str] | None) -> tuple[str, ...]:
    """An option may be repeated, and each value may be a list with commas."""
    return tuple(
        part.strip() for value in values or () for part in value.split(",") if part.strip()
    )


@app.command(cls=_DefaultCommand, epilog=_EPILOG)
def fix_command(
    context: typer.Context,
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATH",
            help="Files or folders. Nothing outside them is edited. `-` is standard input.",
            autocompletion=_complete_command,
        ),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Change nothing: print the patch, and the report on standard error."
        ),
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing, and print only the report.")
    ] = False,
    diff: Annotated[bool, typer.Option("--diff", help="The same as --dry-run.")] = False,
    unsafe_fixes: Annotated[
        bool,
        typer.Option("--unsafe-fixes", help="Also apply fixes that may change what is trained."),
    ] = False,
    interactive: Annotated[
        bool, typer.Option("--interactive", "-i", help="Ask about one fix at a time.")
    ] = False,
    select: Annotated[
        list[str] | None,
        typer.Option(metavar="RULES", help="Only these rules.", autocompletion=_complete_rule),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="RULES", help="Not these rules.", autocompletion=_complete_rule),
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Leave out these files or folders.")
    ] = None,
    force_exclude: Annotated[
        bool, typer.Option("--force-exclude", help="Leave out excluded files even when named.")
    ] = False,
    warn_skipped: Annotated[
        bool, typer.Option("--warn-skipped", help="Do not fail when a named file is skipped.")
    ] = False,
    stdin_filename: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The file that standard input stands for, given `-`."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Only the findings that are new since this git commit."),
    ] = None,
    output_format: Annotated[
        Format,
        typer.Option(
            "--format", help="The form of the report. With github or sarif, nothing is changed."
        ),
    ] = Format.TEXT,
    verbose: Verbose = False,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Neither read nor write a cache.")
    ] = False,
    jobs: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The most processes that analyse. By default, one per core."
        ),
    ] = None,
    statistics: Annotated[
        bool,
        typer.Option(
            "--statistics",
            help="Also show findings by rule, the writes that may hide a bug, and times.",
        ),
    ] = False,
    thorough: Annotated[
        bool,
        typer.Option("--thorough", help="Run ten times as many callers, paths and statements."),
    ] = False,
    no_reuse: Annotated[
        bool,
        typer.Option("--no-reuse", help="Share no run between paths or fixes, and use no cache."),
    ] = False,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find PyTorch autograd bugs without running the program, and apply the safe fixes."""
    paths = paths or ["-"] * (stdin_filename is not None)
    if ("-" in paths or stdin_filename is not None) and (paths != ["-"] or interactive):
        context.fail("Standard input takes no other path, and cannot be used with --interactive.")
    if not paths:
        # Options with no path are a slip, which must not look like a clean run to a script.
        typer.echo(context.get_help(), err=True)
        context.fail("Missing PATH. To check the current folder, give `.`")
    if select and not _split(select):
        context.fail("--select names no rule. `autofix rules` lists them.")
    if jobs is not None and jobs < 1:
        context.fail("--jobs must be at least 1. Leave it out to use every core.")

    from autofix.cli.fix import fix

    request = FixRequest(
        tuple(paths),
        # A CI job must not turn green by mending its own checkout.
        dry_run=dry_run or check or diff or output_format in (Format.GITHUB, Format.SARIF),
        is_check=check and not (dry_run or diff),
        warns_of_skipped=warn_skipped,
        stdin_filename=stdin_filename,
        unsafe_fixes=unsafe_fixes,
        no_cache=no_cache or no_reuse,
        reuses_runs=not no_reuse,
        format=output_format,
        interactive=interactive,
        select=_split(select) if select else None,
        ignore=_split(ignore),
        exclude=_split(exclude),
        force_exclude=force_exclude,
        since=since,
        jobs=jobs,
        statistics=statistics,
        verbose=verbose,
        thorough=thorough,
    )
    raise typer.Exit(fix(request))
