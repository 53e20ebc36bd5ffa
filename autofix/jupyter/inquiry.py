"""Explaining a crash in a copy of the kernel's code, in a process of its own."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from autofix.runtime.live_trace import ask_for_account
from autofix.workspace.errors import WorkspaceError

NOTEBOOK = "cells.ipynb"
Evidence = str | dict[str, object]
"""A traceback, or what the tracer has seen."""
_SECONDS = 120
_CHANGED_CELL = re.compile(r'^([-+])(\{"cell_type": "code", "id": .*\}),?$', re.MULTILINE)


@dataclass(frozen=True)
class Inquiry:
    report: dict[str, Any]
    cells: list[str]
    """The cells' texts with every fix applied, as the files are."""
    files: dict[str, bytes]


def imported_files(root: Path, error: BaseException | None) -> dict[str, bytes]:
    """The user's own modules that the kernel has loaded, or that the error has passed through."""
    # Asking some lazy modules for an attribute imports all that they stand for.
    names = [getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values())]
    names += [
        each.filename for each in traceback.extract_tb(error.__traceback__ if error else None)
    ]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in _own(root, names)}


def _own(root: Path, names: list[object]) -> Iterator[Path]:
    for name in names:
        if isinstance(name, str) and name.endswith(".py") and "-packages" not in name:
            path = Path(name).resolve()
            is_pythons = path.is_relative_to(sys.base_prefix) and not root.is_relative_to(
                sys.base_prefix
            )
            if path.is_relative_to(root) and path.is_file() and not is_pythons:
                yield path


def _notebook(cells: Sequence[str]) -> str:
    """A notebook with each cell on one line, so that a diff holds the changed cells whole."""
    rows = (
        json.dumps({"cell_type": "code", "id": str(index), "source": text})
        for index, text in enumerate(cells)
    )
    return '{"nbformat": 4, "cells": [\n' + ",\n".join(rows) + "\n]}\n"


def changed_cells(diff: str) -> Iterator[tuple[int, str, str]]:
    """The index of each cell in a fix's diff, and its text before and after."""
    sides: dict[str, dict[int, str]] = {"-": {}, "+": {}}
    for sign, row in _CHANGED_CELL.findall(diff):
        cell = json.loads(row)
        sides[sign][int(cell["id"])] = "".join(cell["source"])
    return ((index, before, sides["+"][index]) for index, before in sides["-"].items())


def inquire(cells: Sequence[str], files: Mapping[str, bytes], evidence: Evidence) -> Inquiry:
    """Raises WorkspaceError, OSError and TimeoutExpired."""
    with TemporaryDirectory(prefix="autofix-") as temporary:
        root = Path(temporary)
        written = {**files, NOTEBOOK: _notebook(cells).encode(), "pyproject.toml": b""}
        for name, content in written.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
        if isinstance(evidence, str):
            done = _explain(evidence, root)
        else:
            places = {"copy": temporary, "folder": str(Path.cwd().resolve())}
            done = ask_for_account({**evidence, **places, "told": []})
        if not done.stdout:
            raise WorkspaceError(done.stderr.decode(errors="replace").strip())
        fixed = json.loads((root / NOTEBOOK).read_bytes())["cells"]
        return Inquiry(
            json.loads(done.stdout),
            ["".join(each["source"]) for each in fixed],
            {name: (root / name).read_bytes() for name in files},
        )


def _explain(log: str, root: Path) -> subprocess.CompletedProcess[bytes]:
    # The user's modules must not shadow ours, so the process does not start among them.
    (root / ".start").mkdir()
    command = ["autofix", "explain", "--format=json", "--fix", "--unsafe-fixes", "-", ".."]
    return subprocess.run(
        [sys.executable, "-m", *command],
        cwd=root / ".start",
        input=log.encode(errors="replace"),
        capture_output=True,
        timeout=_SECONDS,
    )
