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
    """A store for one project's analysis between runs. The engine checks what it gets back."""

    def load(self) -> bytes | None: ...

    def save(self, data: bytes) -> None: ...


@dataclass(frozen=True)
class Options:
    unsafe_fixes: bool = False
    rules: Sequence[Rule] | None = None
    """The rules to apply. None stands for every installed rule."""
    wanted: Callable[[Finding], bool] | None = None
    """A filter that is asked before a fix is sought. A finding that is not wanted is dropped."""
    is_selected: Callable[[str, str], bool] = lambda rule, path: True
    """Whether a rule is selected for a file. If not, a pack's rule leaves its hazards to others."""
    approve: Callable[[Finding], int] | None = None
    """A callback before each fix: 0 or False declines it, and 2 picks the first alternative."""
    workers: Workers | None = None
    """The pool for independent tasks. None keeps all the work in this process."""
    cache: Cache | None = None
    progress: Progress | None = None
    announce: Callable[[list[Finding]], None] | None = None
    """A callback that gets the findings before fixes are sought, unless the outcome is cached."""
    asks_user: bool = False
    """Whether a callback asks a person, who must not get a question twice."""
    debug: bool = False
    """Whether a failure of our own is raised, rather than reported as a skipped file or fix."""
    thorough: bool = False
    torch_version: TorchVersion | None = None
    """The release of torch to assume. None stands for a current one."""
    environment: Environment | None = None
    """Where packages are installed. With None, only our descriptions of them are read."""
    data_texts: Mapping[str, str] | None = None
    """The project's YAML, JSON and TOML files, by path as the sources are."""
    savers: frozenset[tuple[str, int]] = frozenset()
    """The lines that a crash log says save a tensor.

    The cache ignores them, so do not give both.
    """
    logged_stacks: tuple[Stack, ...] = ()
    """A crash's traceback, and its forward pass's. The cache ignores them, so do not give both."""
    database: Database | None = None
    """A database that outlasts this run, to be used in place of the cache."""
    seeks_fixes: bool = True
    reuses_runs: bool = True

    @property
    def judges(self) -> Judges:
        return {"wanted": self.wanted, "approve": self.approve}
