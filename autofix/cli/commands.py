"""The options and help of each command. The work is done elsewhere, and imported on demand."""

from __future__ import annotations

from functools import partial
from pkgutil import resolve_name
from typing import Any

import click
from click.exceptions import Exit
from click.shell_completion import CompletionItem, shell_complete

from autofix import __version__
from autofix.checking.request import FixRequest, Format
from autofix.cli.command_names import COMMANDS
from autofix.cli.status import Status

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

Exit status: 0 when no finding is left; 1 when findings remain (in a dry run, any); 2 for a wrong
call or a failure.
"""


_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


class _DefaultCommand(click.Command):
    """Takes paths, but hands a line that starts with a command's name to that command.

    A group with subcommands could not also take any number of paths.
    """

    def make_context(
        self, info_name: str | None, args: list[str], parent: Any = None, **extra: Any
    ) -> click.Context:
        if not args or args[0] not in COMMANDS:
            return super().make_context(info_name, args, parent, **extra)
        named: click.Command = resolve_name(COMMANDS[args[0]])
        return named.make_context(f"{info_name} {args[0]}", args[1:], parent, **_SETTINGS, **extra)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx) if ctx.command is self else ctx.command.invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, which here means that bugs remain
            raise Exit(Status.INTERRUPTED) from None


def _show_completion(context: click.Context, option: click.Parameter, shell: str | None) -> None:
    if shell and not context.resilient_parsing:
        script = f"{shell}_source"
        context.exit(shell_complete(context.command, {}, "autofix", "_AUTOFIX_COMPLETE", script))


def _complete_command(
    context: click.Context, option: click.Parameter, start: str
) -> list[CompletionItem]:
    """The commands that begin so, or else paths."""
    names = [CompletionItem(name) for name in COMMANDS if start and name.startswith(start)]
    return names or [CompletionItem(start, "file")]


def _complete_rule(context: click.Context, option: click.Parameter, typed: str) -> list[str]:
    from autofix.rule import load_rules

    earlier, comma, start = typed.rpartition(",")
    return [earlier + comma + rule.name for rule in load_rules() if rule.name.startswith(start)]


def _split(values: tuple[str, ...]) -> tuple[str, ...]:
    """An option may be repeated, and each value may be a list with commas."""
    return tuple(part.strip() for value in values for part in value.split(",") if part.strip())


_flag = partial(click.option, is_flag=True)
_rules = partial(click.option, metavar="RULES", multiple=True, shell_complete=_complete_rule)


@click.command(cls=_DefaultCommand, epilog=_EPILOG, context_settings=_SETTINGS)
@click.argument("paths", metavar="[PATH]...", nargs=-1, shell_complete=_complete_command)
@_flag("--dry-run", help="Change nothing: print the patch, and the report on standard error.")
@_flag("--check", help="Change nothing, and print only the report.")
@_flag("--diff", help="The same as --dry-run.")
@_flag("--unsafe-fixes", help="Also apply fixes that may change what is trained.")
@_flag("--interactive", "-i", help="Ask about one fix at a time.")
@_rules("--select", help="Only these rules.")
@_rules("--ignore", help="Not these rules.")
@click.option("--exclude", metavar="GLOB", multiple=True, help="Leave out these files or folders.")
@_flag("--force-exclude", help="Leave out excluded files even when named.")
@_flag("--warn-skipped", help="Do not fail when a named file is skipped.")
@click.option(
    "--stdin-filename", metavar="PATH", help="The file that standard input stands for, given `-`."
)
@click.option(
    "--since", metavar="REF", help="Only the findings that are new since this git commit."
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice([each.value for each in Format]),
    default="text",
    show_default=True,
    help="The form of the report. With github or sarif, nothing is changed.",
)
@_flag("--no-cache", help="Neither read nor write a cache.")
@click.option(
    "--jobs",
    metavar="N",
    type=int,
    help="The most processes that analyse. By default, one per core.",
)
@_flag(
    "--statistics", help="Also show findings by rule, the writes that were not decided, and times."
)
@_flag("--thorough", help="Run ten times as many callers, paths and statements.")
@_flag("--no-reuse", help="Share no run between paths or fixes, and use no cache.")
@click.version_option(__version__, message="autofix %(version)s", help="Show the version.")
@click.option(
    "--show-completion",
    type=click.Choice(["bash", "zsh", "fish"]),
    is_eager=True,
    expose_value=False,
    callback=_show_completion,
    help="Print the script that sets up completion for this shell.",
)
@click.pass_context
def app(
    context: click.Context,
    paths: tuple[str, ...],
    *,
    dry_run: bool,
    check: bool,
    diff: bool,
    unsafe_fixes: bool,
    interactive: bool,
    select: tuple[str, ...],
    ignore: tuple[str, ...],
    exclude: tuple[str, ...],
    force_exclude: bool,
    warn_skipped: bool,
    stdin_filename: str | None,
    since: str | None,
    output_format: str,
    no_cache: bool,
    jobs: int | None,
    statistics: bool,
    thorough: bool,
    no_reuse: bool,
) -> None:
    """Find PyTorch autograd bugs without running the program, and apply the safe fixes.

    Each PATH is a file or a folder. Nothing outside them is edited. `-` is standard input.
    """
    paths = paths or ("-",) * (stdin_filename is not None)
    if ("-" in paths or stdin_filename is not None) and (paths != ("-",) or interactive):
        context.fail("Standard input takes no other path, and cannot be used with --interactive.")
    if not paths:
        # Options with no path are a slip, which must not look like a clean run to a script.
        click.echo(context.get_help(), err=True)
        context.fail("Missing PATH. To check the current folder, give `.`")
    if select and not _split(select):
        context.fail("--select names no rule. `autofix rules` lists them.")
    if jobs is not None and jobs < 1:
        context.fail("--jobs must be at least 1. Leave it out to use every core.")

    from autofix.cli.fix import fix

    request = FixRequest(
        paths,
        # A CI job must not turn green by mending its own checkout.
        dry_run=dry_run or check or diff or output_format in (Format.GITHUB, Format.SARIF),
        is_check=check and not (dry_run or diff),
        warns_of_skipped=warn_skipped,
        stdin_filename=stdin_filename,
        unsafe_fixes=unsafe_fixes,
        no_cache=no_cache or no_reuse,
        reuses_runs=not no_reuse,
        format=Format(output_format),
        interactive=interactive,
        select=_split(select) if select else None,
        ignore=_split(ignore),
        exclude=_split(exclude),
        force_exclude=force_exclude,
        since=since,
        jobs=jobs,
        statistics=statistics,
        thorough=thorough,
    )
    raise Exit(fix(request))
