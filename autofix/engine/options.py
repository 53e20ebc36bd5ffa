"""What a front end asks of the engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from autofix.engine.database import Database
from autofix.engine.driver import Progress
from autofix.engine.stored_outcome import Judges
from autofix.engine.workers import Workers
from autofix.index.installed import Environment
from autofix.index.project import TorchVersion
from autofix.model.findings import Finding
from autofix.model.locations import Stack
from autofix.rule import Rule


class Cache(Protocol):
    """Keeps one project's analysis between runs. The engine checks what it gets back."""

    def load(self) -> bytes | None: ...

    def save(self, data: bytes) -> None: ...


@dataclass(frozen=True)
class Options:
    unsafe_fixes: bool = False
    rules: Sequence[Rule] | None = None
    """None stands for every installed rule."""
    wanted: Callable[[Finding], bool] | None = None
    """Asked before a fix is sought. A finding that is not wanted is dropped."""
    is_selected: Callable[[str, str], bool] = lambda rule, path: True
    """A pack's rule that is not selected for a file leaves its hazards to the other rules."""
    approve: Callable[[Finding], int] | None = None
    """Asked before each fix is applied: 0 or False declines, and 2 picks the first alternative."""
    workers: Workers | None = None
    """None keeps all the work in this process."""
    cache: Cache | None = None
    progress: Progress | None = None
    announce: Callable[[list[Finding]], None] | None = None
    """Told the findings before their fixes are sought, unless the cache has the whole outcome."""
    asks_user: bool = False
    """Whether a callback asks a person, who must not get a question twice."""
    debug: bool = False
    """Whether a failure of our own is raised, rather than reported as a skipped file or fix."""
    thorough: bool = False
    torch_version: TorchVersion | None = None
    """None stands for a current release."""
    environment: Environment | None = None
    """Where packages are installed. With None, only our descriptions of them are read."""
    data_texts: Mapping[str, str] | None = None
    """The project's YAML, JSON and TOML files, by path as the sources are."""
    savers: frozenset[tuple[str, int]] = frozenset()
    """See `Project.savers`. The cache knows nothing of them, so give none with it."""
    logged_stacks: tuple[Stack, ...] = ()
    """A crash's traceback, and that of its forward pass. The same goes for them."""
    database: Database | None = None
    """One that outlasts this run, in place of the cache."""
    seeks_fixes: bool = True
    reuses_runs: bool = True

    @property
    def judges(self) -> Judges:
        return {"wanted": self.wanted, "approve": self.approve}
