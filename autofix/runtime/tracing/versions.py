"""Versions of the project, each with a traced run, and the budget that those runs share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from autofix.index.project import Project
from autofix.model.findings import Identity
from autofix.model.hazards import HazardKind
from autofix.model.locations import Line
from autofix.runtime import bounds
from autofix.runtime.claims import Claim
from autofix.runtime.line_changes import statements_on
from autofix.runtime.locator import Locator
from autofix.runtime.messages import messages_in
from autofix.runtime.process import Command, Variant, launch
from autofix.runtime.recording import Ending, Recording
from autofix.runtime.tracing.hazards import claims_of
from autofix.workspace.errors import WorkspaceError
from autofix.workspace.project_files import ProjectFiles

_REFERENCE_RUNS = 2
"""The original is run this often in scratch copies. The second run tells if it repeats itself."""


class ScratchRuns:
    """Traces versions of the project in scratch copies, a limited number of times."""

    def __init__(
        self,
        command: Command,
        files: ProjectFiles,
        first: Recording,
        most: int,
        say: Callable[[str], None],
    ) -> None:
        recorded = max((each.number for each in first.steps), default=0)
        is_whole = first.ending is Ending.EXITED and not first.counts["unrecorded"]
        steps = max(first.progress + bounds.TRIAL_STEPS, recorded + is_whole)
        self._command = replace(
            command,
            steps=min(steps, command.steps or steps),
            timeout=command.timeout or bounds.TRIAL_SECONDS + bounds.TRIAL_SLOWDOWN * first.seconds,
        )
        self._files, self._say = files, say
        self._most = 0 if first.ending is Ending.INTERRUPTED else most
        self._known: dict[object, Recording] = {}
        self.is_spent = False

    def trace(
        self,
        project: Project,
        watched: frozenset[Line] = frozenset(),
        *,
        repetition: int = 0,
        allows_view_writes: bool = False,
    ) -> Recording | None:
        """Trace a version, unless no more runs are allowed. `watched` has original lines."""
        texts = {path: source.text for path, source in project.edits.items()}
        key = frozenset(texts.items()), watched, repetition, allows_view_writes
        if key not in self._known and len(self._known) >= self._most:
            self.is_spent = True
        elif key not in self._known:
            try:
                contents = {n: self._files.sources.load(n).encode(t) for n, t in texts.items()}
            except WorkspaceError:
                return None  # A fix that cannot be saved is not worth a run.
            self._say(
                f"Testing possible fixes on a copy of the project (run {len(self._known) + 1})."
            )
            lines = _statements_from(project, watched)
            variant = Variant(contents, True, lines, allows_view_writes=allows_view_writes)
            variant = replace(variant, is_reference=repetition > 0)
            self._known[key] = launch(self._command, variant)
        return self._known.get(key)


def _statements_from(project: Project, origins: frozenset[Line]) -> Mapping[str, dict[int, int]]:
    found = {}
    for source in filter(None, map(project.source, {path for path, _ in origins})):
        numbers = range(1, len(source.lines) + 1)
        lines = {n for n in numbers if (source.path, source.origin(n)) in origins}
        found[source.path] = statements_on(source.text, lines)
    return found


@dataclass(eq=False)
class TracedVersion:
    project: Project
    recording: Recording
    runs: ScratchRuns
    is_users_run: bool = False

    def edited(self, project: Project, watched: frozenset[Line]) -> TracedVersion | None:
        recording = self.runs.trace(project, watched)
        return TracedVersion(project, recording, self.runs) if recording else None

    @cached_property
    def locator(self) -> Locator:
        return Locator(self.project)

    @cached_property
    def claims(self) -> list[Claim]:
        return claims_of(self.locator, self.recording)

    def of_identity(self, identity: Identity) -> list[Claim]:
        return [each for each in self.claims if each.identity == identity]

    @cached_property
    def causes(self) -> set[object]:
        return {each.cause for each in self.claims}

    @cached_property
    def refused(self) -> list[Claim]:
        """The bugs that end even a traced run, such as a write to a leaf."""
        return [each for each in self.claims if self.recording.crashes and not each.hazard.backward]

    @property
    def dies_early(self) -> bool:
        """Whether the run has died of a bug, or before it took a step past the last."""
        own = self.recording
        recorded = max((each.number for each in own.steps), default=0)
        return own.has_failed and (bool(self.refused) or recorded <= own.progress)

    def fails_elsewhere(self) -> bool:
        """Whether the run has died of something other than autograd, on no line of an edit."""
        frames = (frame for crash in self.recording.crashes for frame in crash.stack[-1:])
        is_in_edit = any(
            source.lines[frame.line - 1] not in self.project.original_text(frame.path)
            for frame in frames
            if (source := self.project.edits.get(frame.path))
        )
        is_autograd = any(messages_in(each.message) for each in self.recording.crashes)
        return self.recording.has_failed and not (is_in_edit or is_autograd)

    def unrun(self, watched: frozenset[Line]) -> list[Line]:
        """The watched lines of the original files that this version's run never executed."""
        return sorted(
            (path, source.origin(line))
            for path, lines in _statements_from(self.project, watched).items()
            for line in set(lines.values())
            if (path, line) not in self.recording.exercised
            and (source := self.project.source(path))
        )

    def references(self) -> Iterator[Recording]:
        """Runs in which each backward pass saw the values that were saved, the cheapest first."""
        own = self.recording
        is_refused = any(each.hazard.kind is HazardKind.VIEW_WRITE for each in self.claims)
        if self.dies_early and not is_refused:
            return
        is_sound = not (self.dies_early or any(each.is_lost for each in own.faults))
        if is_sound and (not self.is_users_run or _is_reference(own)):
            is_cut = own.counts["unrecorded"] or own.has_failed
            yield replace(own, ending=Ending.STEP_LIMIT) if is_cut else own
        for number in range(1, _REFERENCE_RUNS + 1):
            again = self.runs.trace(self.project, repetition=number, allows_view_writes=is_refused)
            if again is None or again.has_failed:
                return
            yield again


def _is_reference(own: Recording) -> bool:
    """The user's run keeps torch's wrong gradients where torch is silent, and may not record."""
    recorded = max((each.number for each in own.steps), default=0)
    is_recorded = not own.counts["unrecorded"] or recorded >= own.progress + bounds.TRIAL_STEPS
    return is_recorded and not any(each.is_silent for each in own.faults)
