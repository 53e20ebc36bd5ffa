"""The interfaces that only read a project, and the tools that they are compared with."""

from __future__ import annotations

import json
import random
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from scripts.benchmark.measuring import Cost, measure
from scripts.list_findings import AUTOFIX


class Trials(NamedTuple):
    folder: Path
    """A scratch copy, which may be changed."""
    repeats: int
    edits: int

    def of(self, *command: str, expected: bytes = b"") -> Iterator[Cost]:
        return (measure(command, self.folder, expected=expected) for _ in range(self.repeats))

    def files_to_edit(self) -> list[Path]:
        files = sorted(path for path in self.folder.rglob("*.py") if b"\n" in path.read_bytes())
        return random.Random(0).sample(files, min(self.edits, len(files)))


Interface = Callable[[Trials], Iterator[Cost]]
"""It yields nothing if what it needs is not installed."""

PARSING, COLD = "parsing", "check, cold"
_PARSE = """
import ast, pathlib, warnings
warnings.simplefilter("ignore")
for path in pathlib.Path().rglob("*.py"):
    try: ast.parse(path.read_bytes())
    except SyntaxError: pass
"""
_API = "from autofix import api; api.check('.'); print('done')"
_CHECK = AUTOFIX, "--dry-run", "--format=json", "--statistics"


def share_on_fixes(cold: Cost) -> float:
    seconds = json.loads(cold.output)["statistics"]["seconds"]
    return float(seconds.get("repair", 0) / seconds["total"])


def _warm(trials: Trials) -> Iterator[Cost]:
    measure([*_CHECK, "."], trials.folder)
    return trials.of(*_CHECK, ".")


def _after_edits(trials: Trials, *, is_hook: bool) -> Iterator[Cost]:
    """Each edit moves the lines of a random file down."""
    measure([*_CHECK, "."], trials.folder)
    for path in trials.files_to_edit():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\n\n", 1))
        named = ["--force-exclude", "--warn-skipped", str(path)] if is_hook else ["."]
        yield measure([*_CHECK, *named], trials.folder)


def _server(trials: Trials) -> Iterator[Cost]:
    script, files = Path(__file__).with_name("editing.py"), map(str, trials.files_to_edit())
    whole = measure([sys.executable, str(script), *files], trials.folder, expected=b"[")
    return (Cost(cpu, wall, whole.megabytes) for cpu, wall in json.loads(whole.output))


def _tool(*command: str) -> Interface:
    return lambda trials: trials.of(*command) if shutil.which(command[0]) else iter(())


CHECKS: dict[str, Interface] = {
    PARSING: _tool(sys.executable, "-c", _PARSE),
    "torch-preflight": _tool("torch-preflight", "check", "."),
    "TorchFix": _tool("torchfix", "."),
    "ruff": _tool("ruff", "check", "--no-cache", "--isolated", "--quiet", "."),
    COLD: _tool(*_CHECK, "--no-cache", "."),
    "check, warm": _warm,
    "check, after an edit": partial(_after_edits, is_hook=False),
    "pre-commit, one file": partial(_after_edits, is_hook=True),
    "API": lambda trials: trials.of(sys.executable, "-c", _API, expected=b"done"),
    "server, after an edit": _server,
}
