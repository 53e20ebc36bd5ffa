"""A scratch copy of a package, which can be edited while it is loaded."""

from __future__ import annotations

import contextlib
import gc
import importlib.util
import json
import linecache
import os
import shlex
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

AUTOFIX = shlex.split(os.environ.get("AUTOFIX", "autofix"))


def _name_of(code: CodeType) -> str:
    """The qualified name, for which this benchmark needs Python 3.11."""
    return str(code.co_qualname)  # type: ignore[attr-defined]


def codes(source: bytes, path: Path) -> dict[tuple[str, int], CodeType]:
    """Every function in a file, by its name and its rank among those of that name."""
    found: dict[tuple[str, int], CodeType] = {}
    seen: Counter[str] = Counter()
    pending = [compile(source, str(path), "exec", dont_inherit=True)]
    while pending:
        code = pending.pop(0)
        found[_name_of(code), seen[_name_of(code)]] = code
        seen[_name_of(code)] += 1
        pending += [each for each in code.co_consts if isinstance(each, CodeType)]
    return found


class Package:
    """A scratch copy that is both imported here and shown to autofix."""

    def __init__(self, name: str, root: Path) -> None:
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin is None:
            sys.exit(f"{name} is not installed")
        self.root, self.folder = root, root / name
        shutil.copytree(
            Path(spec.origin).parent, self.folder, ignore=shutil.ignore_patterns("__pycache__")
        )
        (root / "pyproject.toml").touch()
        sys.path.insert(0, str(root))
        self.functions: dict[str, list[FunctionType]] = {}

    def index(self) -> None:
        self.functions = defaultdict(list)
        for each in gc.get_objects():
            if type(each) is FunctionType:
                self.functions[each.__code__.co_filename].append(each)

    @contextlib.contextmanager
    def edited(self, path: Path, source: bytes, original: bytes) -> Iterator[None]:
        """Change a file on disk, and the functions that were loaded from it."""
        keys = {
            (_name_of(code), code.co_firstlineno): key
            for key, code in codes(original, path).items()
        }
        new, before = codes(source, path), path.read_bytes()
        old = {function: function.__code__ for function in self.functions[str(path)]}
        path.write_bytes(source)
        linecache.clearcache()
        try:
            for function, code in old.items():
                swap = new.get(keys.get((_name_of(code), code.co_firstlineno), ("", 0)), code)
                function.__code__ = swap if swap.co_freevars == code.co_freevars else code
            yield
        finally:
            path.write_bytes(before)
            for function, code in old.items():
                function.__code__ = code

    def autofix(self, *arguments: str, log: str = "") -> str:
        done = subprocess.run(
            [*AUTOFIX, *arguments],
            cwd=self.root,
            input=log,
            capture_output=True,
            text=True,
            timeout=600,
        )
        if done.returncode not in (0, 1) or "Traceback (most recent call last)" in done.stderr:
            raise RuntimeError(f"exit {done.returncode}: {done.stderr.strip()[-160:]}")
        return done.stdout

    def findings(self, path: Path) -> list[dict[str, Any]]:
        report = self.autofix(
            "--dry-run", "--no-cache", "--format", "json", str(path.relative_to(self.root))
        )
        return list(json.loads(report)["findings"])
