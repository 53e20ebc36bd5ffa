"""Running one cell under the tracer, in the kernel's own process."""

from __future__ import annotations

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from autofix.runtime.process import TRACER_PACKAGE, write_live_tracer


def run_traced(shell: Any, cell: str, folder: Path) -> None:
    """The cell's error is raised, and the tracer's events are left in the folder."""
    code = shell.transform_cell(cell)
    compiled = shell.compile(code, shell.compile.cache(code, shell.execution_count), "exec")
    write_live_tracer(folder)
    sys.path.insert(0, str(folder))
    try:
        live = import_module(f"{TRACER_PACKAGE}.live")
    finally:
        sys.path.remove(str(folder))
        # The next cell gets a tracer that remembers nothing.
        for name in [each for each in sys.modules if each.startswith(TRACER_PACKAGE)]:
            del sys.modules[name]
    with live.traced():
        exec(compiled, shell.user_global_ns, shell.user_ns)
