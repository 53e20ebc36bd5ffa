"""The release of torch that a project is run with, where the project says."""

from __future__ import annotations

import re
from pathlib import Path

from autofix.index.project import TorchVersion
from autofix.workspace.settings import Configuration

PINNING_FILES = (
    "requirements.txt",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "environment.yml",
    "environment.yaml",
)
_PIN = re.compile(
    r"""^[^#\n]*?(?<![\w.-])(?:py)?torch["']?\s*(?:={1,3}\s*["']?|~=\s*(?=\d+\.\d+\.))(\d{1,3})\.(\d{1,3})""",
    re.MULTILINE,
)
"""A lower bound admits the current release, so only what fixes the minor version counts."""


def torch_version_of(root: Path, configuration: Configuration) -> TorchVersion | None:
    if version := configuration.at(str(root)).torch_version:
        return TorchVersion(version, is_exact=True)
    for path in (root / name for name in PINNING_FILES):
        try:
            text = path.read_text("utf-8", "replace") if path.is_file() else ""
        except OSError:
            continue  # the analysis can do without
        if pins := _PIN.findall(text):
            return TorchVersion(max((int(a), int(b)) for a, b in pins), is_exact=False)
    return None
