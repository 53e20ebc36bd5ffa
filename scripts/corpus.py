"""Pinned public repositories, checked out on demand. Only pointers are kept here."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

POINTERS = Path(__file__).with_name("corpus.txt")
CLONES = Path(os.environ.get("REPOS") or Path.home() / ".cache" / "autofix-corpus")


class Pin(NamedTuple):
    repository: str
    commit: str
    group: str


def pins(only: str = "") -> list[Pin]:
    """Those whose name or group contains `only`."""
    lines = (line.split() for line in POINTERS.read_text().splitlines() if not line.startswith("#"))
    return [
        Pin(*words) for words in lines if words and only.lower() in f"{words[0]} {words[2]}".lower()
    ]


def _clone(pin: Pin) -> Path:
    folder = CLONES / pin.repository.replace("/", "+")
    if not folder.exists():
        url = f"https://github.com/{pin.repository}.git"
        subprocess.run(["git", "init", "--quiet", "--bare", folder], check=True)
        subprocess.run(["git", "-C", folder, "fetch", "--depth=1", url, pin.commit], check=True)
    return folder / "repo" if (folder / "repo").is_dir() else folder


@contextmanager
def checkout(pin: Pin) -> Iterator[Path]:
    """The commit's Python files, in a scratch folder. Nothing in them is ever run."""
    git = ["git", "-C", str(_clone(pin))]
    listing = subprocess.check_output([*git, "ls-tree", "-rz", pin.commit]).split(b"\0")
    entries = [entry.split(None, 3) for entry in listing if entry.endswith(b".py")]
    with tempfile.TemporaryDirectory() as scratch:
        for mode, _, blob, name in entries:
            path = Path(scratch, os.fsdecode(name))
            if mode.startswith(b"100") and ".." not in path.parts:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(subprocess.check_output([*git, "cat-file", "blob", blob.decode()]))
        yield Path(scratch)
