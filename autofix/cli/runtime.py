"""The options and help of `explain`, `run` and `verify`. The work is imported on demand."""

from __future__ import annotations

from typing import Annotated

import typer

from autofix.backports import StrEnum
from autofix.checking.request import FixRequest, Format
from autofix.cli.invocation import Invocation
from autofix.cli.shared_options import Verbose


class VerdictFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


_Words = Annotated[
    list[str], typer.Argument(metavar="-- COMMAND...", help="The command that starts training.")
]
_Format = Annotated[Format, typer.Option("--format", help="The form of the report.")]
_Fix = Annotated[
    bool, typer.Option("--fix", help="Apply the fixes, instead of printing the patch.")
]
_Unsafe = Annotated[
    bool, typer.Option("--unsafe-fixes", help="Also use fixes that may change what is trained.")
]
_Path = Annotated[str, typer.Option("--path", metavar="PATH", help="The code that may be fixed.")]
_Steps = Annotated[
    int | None,
    typer.Option("--steps", metavar="N", min=1, help="Stop before an optimizer's step N + 1."),
]
_Unprotected = Annotated[
    list[str] | None,
    typer.Option(
        "--unprotected",
        metavar="PATTERN",
        help="Data that is only read: not copied, even if opened for update. As in .gitignore.",
    ),
]
_Timeout = Annotated[
    float | None,
    typer.Option("--timeout", metavar="SECONDS", min=0.001, help="Stop each run after this long."),
]


def register(app: typer.Typer) -> None:
    app.command("explain")(explain_command)
    # Whatever follows the command's first word is the command's, with or without `--`.
    own_options_first = {"allow_interspersed_args": False}
    app.command("run", context_settings=own_options_first)(run_command)
    app.command("verify", context_settings=own_options_first)(verify_command)


def explain_command(
    log: Annotated[str, typer.Argument(metavar="LOG", help="The log; - for standard input.")],
    path: Annotated[
        str | None, typer.Argument(metavar="PATH", help="The code. By default, the current folder.")
    ] = None,
    fix: _Fix = False,
    unsafe_fixes: _Unsafe = False,
    output_format: _Format = Format.TEXT,
    verbose: Verbose = False,
) -> None:
    """Say what a crash log proves, and find its cause in the code."""
    from autofix.cli.runtime_explain import explain

    request = _request(path or ".", fix, unsafe_fixes, output_format, verbose)
    raise typer.Exit(explain(request, log, is_path_given=path is not None))


def run_command(
    words: _Words,
    steps: _Steps = None,
    timeout: _Timeout = None,
    path: _Path = ".",
    unprotected: _Unprotected = None,
    trials: Annotated[
        int,
        typer.Option(
            "--trials",
            metavar="N",
            min=0,
            help="At most N short runs in a scratch copy, to check fixes that only a run can.",
        ),
    ] = 12,
    fix: _Fix = False,
    unsafe_fixes: _Unsafe = False,
    output_format: _Format = Format.TEXT,
    verbose: Verbose = False,
) -> None:
    """Trace a real run, and name the save, the write and the backward pass of each bug."""
    from autofix.cli.runtime_run import run

    request = _request(path, fix, unsafe_fixes, output_format, verbose)
    raise typer.Exit(
        run(request, Invocation(tuple(words), steps, timeout, unprotected or []), trials)
    )


def verify_command(
    words: _Words,
    against: Annotated[
        str | None,
        typer.Option(
            "--against", metavar="COMMIT", help="Judge the code as it is against this git revision."
        ),
    ] = None,
    steps: _Steps = None,
    timeout: _Timeout = None,
    path: _Path = ".",
    unprotected: _Unprotected = None,
    unsafe_fixes: _Unsafe = False,
    output_format: Annotated[
        VerdictFormat, typer.Option("--format", help="The form of the answer.")
    ] = VerdictFormat.TEXT,
) -> None:
    """Check that the fixed code gets the gradients that the original meant to compute."""
    from autofix.cli.runtime_verify import verify

    request = _request(path, False, unsafe_fixes, Format(output_format))
    invocation = Invocation(tuple(words), steps, timeout, unprotected or [])
    raise typer.Exit(verify(request, invocation, against))


def _request(
    path: str, fix: bool, unsafe_fixes: bool, output_format: Format, verbose: bool = False
) -> FixRequest:
    return FixRequest(
        (path,), dry_run=not fix, unsafe_fixes=unsafe_fixes, format=output_format, verbose=verbose
    )
