"""`autofix apply PATCH`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from autofix.cli.interactive import Prompter
from autofix.cli.status import Status
from autofix.cli.streams import wants_colour, write_text
from autofix.patch.hunks import FilePatch, Hunk, PatchError
from autofix.patch.labels import HunkGroup, units
from autofix.patch.reading import read_patch
from autofix.report.diffs import patch_for_terminal
from autofix.report.excerpt import PAGE_WIDTH, wrapped
from autofix.report.style import Style, Tone, counted, listed
from autofix.workspace.errors import WorkspaceError, cause_of
from autofix.workspace.patching import Application, application, target_name
from autofix.workspace.roots import find_root
from autofix.workspace.state_folder import (
    LAST_RUN,
    apply_command,
    mark_finished,
    root_of_kept_patch,
)
from autofix.workspace.undo import undo_patch, write_with_undo
from autofix.workspace.writing import remove_leftovers, signals_held

STANDARD_INPUT = "-"


def register(app: typer.Typer) -> None:
    app.command("apply")(apply_patch)


def apply_patch(
    patch: Annotated[
        str, typer.Argument(metavar="PATCH", help="A unified diff, or - for standard input.")
    ],
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing: only say whether it applies.")
    ] = False,
    reverse: Annotated[bool, typer.Option("--reverse", "-R", help="Take the patch back.")] = False,
    interactive: Annotated[
        bool, typer.Option("--interactive", "-i", help="Ask about one fix at a time.")
    ] = False,
) -> None:
    """Apply a saved patch to the current folder: all of it, or nothing."""
    prompter = Prompter(input_is_taken=patch == STANDARD_INPUT) if interactive else None
    try:
        _apply(patch, prompter, check=check, reverse=reverse)
    except PatchError as error:
        name = "the patch" if patch == STANDARD_INPUT else patch
        verb = "reverse" if reverse else "apply"
        message = f"cannot {verb} {name}: {error}. No file was changed."
        raise WorkspaceError(message) from error
    raise typer.Exit(Status.SUCCESS)


def _print(lines: Sequence[str]) -> None:
    style = Style(wants_colour(sys.stdout))
    rows = [style.paint(lines[0], Tone.GOOD), *map(style.paint, lines[1:])]
    write_text(sys.stdout, "\n".join(rows) + "\n")


def _apply(patch: str, prompter: Prompter | None, *, check: bool, reverse: bool) -> None:
    files = read_patch(_content(patch))
    if not files:
        _print(["The patch is empty: there is nothing to apply."])
        return
    if reverse:
        files = [file.reversed() for file in reversed(files)]
    path = Path(os.path.realpath(patch))
    kept_in = root_of_kept_patch(path)
    folder = kept_in or Path.cwd().resolve()

    fixes = units(files)
    _require_whole(fixes)
    whole = result = application(folder, files)
    if prompter is not None:
        result = application(folder, _chosen(files, fixes, whole, prompter))
    lines = _summary(files, whole, result, check=check, reverse=reverse)
    if check:
        _print(lines)
        return
    root = kept_in or find_root(folder).folder
    is_undo_patch = kept_in and path.name != LAST_RUN
    undo = {} if is_undo_patch else dict([undo_patch(root, result.replacements)])
    with signals_held():  # after Ctrl-C too, the user is told what was written
        write_with_undo(result.replacements, undo)
        remove_leftovers(folder / target_name(folder, file) for file in files)
        if is_undo_patch and result.applied == whole.applied:
            mark_finished(path)
        if result.replacements:
            lines += [f"  Undo: {apply_command(each, '--reverse')}" for each in undo]
        _print(lines)


def _content(patch: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if patch == STANDARD_INPUT else Path(patch).read_bytes()
    except OSError as error:
        raise PatchError(cause_of(error)) from error


def _require_whole(fixes: Sequence[HunkGroup]) -> None:
    """Half of a move would drop a statement, or run it twice, and nothing would crash."""
    for fix in fixes:
        if fix.missing:
            raise PatchError(
                f"{fix.description.partition(':')[0]} lacks {counted(fix.missing, 'hunk')}, and a "
                "part of a fix may change what is trained. Delete the rest of it too or, if you "
                "mean it, the text after its `@@` marks"
            )


def _chosen(
    files: Sequence[FilePatch], fixes: Sequence[HunkGroup], whole: Application, prompter: Prompter
) -> list[FilePatch]:
    declined: set[Hunk] = set()
    for fix in fixes:
        hunks = {hunk for _, hunk in fix.hunks}
        if hunks & whole.applied and not prompter.accepts(_offer(fix, prompter.style)):
            declined |= hunks
    return [rest for file in files if (rest := file.without(declined)).hunks]


def _offer(fix: HunkGroup, style: Style) -> str:
    rows = [style.paint(row, Tone.STRONG) for row in wrapped(fix.description, PAGE_WIDTH) if row]
    for file, hunk in fix.hunks:
        rows.append(style.paint(f"{file.names[0]}:{hunk.old_start + 1}", Tone.HUNK))
        body = b"\n".join(sign.encode() + line.rstrip(b"\n") for sign, line in hunk.lines)
        rows.append(patch_for_terminal(body, style))
    return "\n".join(rows) + "\n"


def _summary(
    files: Sequence[FilePatch],
    whole: Application,
    result: Application,
    *,
    check: bool,
    reverse: bool,
) -> list[str]:
    done = "reversed" if reverse else "applied"
    if not whole.applied:
        return [f"The patch is already {done}. Nothing was written."]
    if not result.replacements:
        return [f"Nothing was {done}."]
    hunks = counted(len(result.applied), "hunk")
    paths = listed([each.shown_path for each in result.replacements], "file")
    lines = [f"{done.capitalize()} {hunks} in {paths}."]
    if check:
        lines = [f"{hunks} can be {done} in {paths}. Nothing was written."]
    if before := sum(len(file.hunks) for file in files) - len(whole.applied):
        lines.append(f"  {counted(before, 'other hunk was', 'other hunks were')} already {done}.")
    return lines
