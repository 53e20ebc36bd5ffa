"""The options and help of `explain`, `run` and `verify`. The work is imported on demand."""

from __future__ import annotations

import click
from click.exceptions import Exit

from autofix.checking.request import FixRequest, Format
from autofix.cli.invocation import Invocation

_ANY_PATH = click.Path(readable=False)
"""A shell completes it, and the command itself says what is wrong with it."""
_words = click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
_format = click.option(
    "--format",
    "output_format",
    type=click.Choice([each.value for each in Format]),
    default="text",
    show_default=True,
    help="The form of the report.",
)
_fix = click.option("--fix", is_flag=True, help="Apply the fixes, instead of printing the patch.")
_unsafe = click.option(
    "--unsafe-fixes", is_flag=True, help="Also use fixes that may change what is trained."
)
_path = click.option(
    "--path", type=_ANY_PATH, default=".", show_default=True, help="The code that may be fixed."
)
_steps = click.option(
    "--steps",
    metavar="N",
    type=click.IntRange(min=1),
    help="Stop before an optimizer's step N + 1.",
)
_unprotected = click.option(
    "--unprotected",
    metavar="PATTERN",
    multiple=True,
    help="Data that is only read: not copied, even if opened for update. As in .gitignore.",
)
_timeout = click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(min=0.001),
    help="Stop each run after this long.",
)
# Whatever follows the command's first word is the command's, with or without `--`.
_OWN_OPTIONS_FIRST = {"allow_interspersed_args": False}


@click.command("explain")
@click.argument("log", type=_ANY_PATH)
@click.argument("path", type=_ANY_PATH, required=False)
@_fix
@_unsafe
@_format
def explain_command(
    log: str, path: str | None, fix: bool, unsafe_fixes: bool, output_format: str
) -> None:
    """Say what a crash log proves, and find its cause in the code.

    LOG is - for standard input. PATH is the code: by default, the current folder.
    """
    from autofix.cli.runtime_explain import explain

    request = _request(path or ".", fix, unsafe_fixes, output_format)
    raise Exit(explain(request, log, is_path_given=path is not None))


@click.command("run", context_settings=_OWN_OPTIONS_FIRST)
@_words
@_steps
@_timeout
@_path
@_unprotected
@click.option(
    "--trials",
    metavar="N",
    type=click.IntRange(min=0),
    default=12,
    show_default=True,
    help="At most N short runs in a scratch copy, to check fixes that only a run can.",
)
@_fix
@_unsafe
@_format
def run_command(
    words: tuple[str, ...],
    steps: int | None,
    timeout: float | None,
    path: str,
    unprotected: tuple[str, ...],
    trials: int,
    fix: bool,
    unsafe_fixes: bool,
    output_format: str,
) -> None:
    """Trace a real run, and name the save, the write and the backward pass of each bug.

    COMMAND is what starts training.
    """
    from autofix.cli.runtime_run import run

    request = _request(path, fix, unsafe_fixes, output_format)
    raise Exit(run(request, Invocation(words, steps, timeout, list(unprotected)), trials))


@click.command("verify", context_settings=_OWN_OPTIONS_FIRST)
@_words
@click.option("--against", metavar="REF", help="Judge the code as it is against this git revision.")
@_steps
@_timeout
@_path
@_unprotected
@_unsafe
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="The form of the answer.",
)
def verify_command(
    words: tuple[str, ...],
    against: str | None,
    steps: int | None,
    timeout: float | None,
    path: str,
    unprotected: tuple[str, ...],
    unsafe_fixes: bool,
    output_format: str,
) -> None:
    """Check that the fixed code gets the gradients that the original meant to compute.

    COMMAND is what starts training.
    """
    from autofix.cli.runtime_verify import verify

    request = _request(path, False, unsafe_fixes, output_format)
    raise Exit(verify(request, Invocation(words, steps, timeout, list(unprotected)), against))


def _request(path: str, fix: bool, unsafe_fixes: bool, output_format: str) -> FixRequest:
    return FixRequest(
        (path,), dry_run=not fix, unsafe_fixes=unsafe_fixes, format=Format(output_format)
    )
