"""`python -m autofix.cli.traced_cell EVENTS KERNEL_FOLDER COPY`, for the IPython extension.

It repairs the copy of the kernel's code by what the tracer saw, and prints the JSON report.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from autofix.checking.outcomes import outcomes_for
from autofix.checking.request import FixRequest, Format
from autofix.cli.delivery import deliver
from autofix.engine.cpython import deep_recursion
from autofix.index.project import Project
from autofix.runtime.crashlog.guesses import add_unchecked
from autofix.runtime.kernel_cells import place_of
from autofix.runtime.locator import Locator
from autofix.runtime.process import name_of
from autofix.runtime.recording import Ending, Recording, read_events
from autofix.runtime.tracing.findings import shows
from autofix.runtime.tracing.hazards import claims_of
from autofix.workspace.project_files import open_workspace

_UNCHECKED = "The bug was seen in the run, but no run has tried this fix."


def repair(events: Path, kernel_folder: Path, copy: Path) -> int:
    request = FixRequest((str(copy),), unsafe_fixes=True, format=Format.JSON)
    workspace = open_workspace(request.paths)
    (project,) = workspace.projects
    recording, locator = Recording(Ending.EXITED, 0, 0), Locator(Project(project.sources))
    naming = partial(name_of, roots=[kernel_folder])
    read_events(events, recording, naming, partial(place_of, root=project.root))
    claims = claims_of(locator, recording)
    (static,) = outcomes_for(request, workspace, lambda f: any(shows(c, f) for c in claims))
    left = [each for each in claims if not any(shows(each, f) for f in static.findings)]
    outcome, own = add_unchecked(locator, left, static, set(project.targets), True, _UNCHECKED)
    outcome = replace(outcome, findings=(*static.findings, *own))
    counts = {"backward_passes": recording.counts["backward"]}
    return deliver(request, workspace, [outcome], extras={"run": counts})


if __name__ == "__main__":
    with deep_recursion():
        sys.exit(repair(*map(Path, sys.argv[1:])))
