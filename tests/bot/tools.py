"""Programs from conda-forge, which `make test` installs."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


def require_tool(name: str) -> str:
    path = shutil.which(name, path=PROJECT / ".tools/forge/bin") or shutil.which(name)
    if path is None:
        reason = f"{name} is not installed; `make tools` gets it from conda-forge with micromamba"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return path
