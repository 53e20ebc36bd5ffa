"""Turn the paths of a command line into projects for the engine."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from autofix.model.findings import Skipped
from autofix.workspace.discovery import Listing, has_source_suffix
from autofix.workspace.errors import WorkspaceError, cause_of
from autofix.workspace.roots import Root, find_root
from autofix.workspace.settings import Configuration, compile_patterns
from autofix.workspace.state_folder import require_no_unfinished_write
from autofix.workspace.texts import Buffers, ProjectTexts


@dataclass(frozen=True)
class ProjectFiles:
    """Files that may import each other. Names are POSIX paths relative to `root`."""

    root: Path
    sources: ProjectTexts
    data_texts: ProjectTexts
    """The YAML, JSON and TOML files, which are only ever read."""
    targets: tuple[str, ...]
    """The files under the given paths that can be read, and saved again exactly."""
    skipped: tuple[Skipped, ...]
    """The other files under the given paths."""
    named: frozenset[str]
    """What was given by name, rather than found in a folder."""


@dataclass(frozen=True)
class Workspace:
    projects: tuple[ProjectFiles, ...]
    base: Path
    """The folder that paths in reports and patches are relative to."""
    base_is_current: bool
    configuration: Configuration = field(default_factory=Configuration)

    def shown_path(self, project: ProjectFiles, name: str) -> str:
        if project.root == self.base:
            return name
        return os.path.relpath(project.root / name, self.base).replace(os.sep, "/")


def open_workspace(
    paths: Sequence[str],
    exclude: Sequence[str] = (),
    *,
    force_exclude: bool = False,
    buffers: Buffers | None = None,
) -> Workspace:
    """Raises WorkspaceError for a path that does not exist, or a wrong configuration.

    A file that is given by name is checked even if it is excluded, unless `force_exclude`.
    """
    try:
        current = Path.cwd().resolve()
    except OSError as error:
        raise WorkspaceError(f"the current folder cannot be used: {cause_of(error)}") from error
    buffers = buffers or {}
    resolved = [_resolve(path, buffers) for path in paths]
    configuration = Configuration()
    projects = tuple(
        _open_project(
            folder,
            group,
            _exclusion(configuration, exclude, {current, folder}),
            force_exclude,
            buffers,
        )
        for folder, group in _group(resolved).items()
    )
    if all(path.is_relative_to(current) for path in resolved):
        return Workspace(projects, current, base_is_current=True, configuration=configuration)
    try:
        base = Path(os.path.commonpath([project.root for project in projects]))
    except ValueError as error:
        raise WorkspaceError("the paths are on different drives; run once for each") from error
    return Workspace(projects, base, base_is_current=base == current, configuration=configuration)


def from_repository_root(workspace: Workspace) -> Workspace:
    """A forge reads paths from the top of the repository, wherever the command was run."""
    folders = (workspace.base, *workspace.base.parents)
    top = next((each for each in folders if (each / ".git").exists()), workspace.base)
    return (
        workspace if top == workspace.base else replace(workspace, base=top, base_is_current=False)
    )


def _exclusion(
    configuration: Configuration, exclude: Sequence[str], folders: set[Path]
) -> Callable[[str], bool]:
    """The command line's patterns count from each of `folders`, and a table's from its own."""
    typed = [compile_patterns(folder, exclude, "--exclude") for folder in folders if exclude]

    def is_excluded(path: str) -> bool:
        configured = configuration.at(os.path.dirname(path)).exclude
        return any(patterns and patterns.verdict(path) for patterns in (configured, *typed))

    return is_excluded


def _resolve(path: str, buffers: Buffers) -> Path:
    # Links are resolved so that an edit lands in the real file, where `git apply` also needs it.
    try:
        if Path(os.path.realpath(path)) not in buffers:
            os.stat(path)
    except OSError as error:
        raise WorkspaceError(f"{path or repr(path)}: {cause_of(error)}") from error
    return Path(os.path.realpath(path))


def _group(paths: Sequence[Path]) -> dict[Path, dict[Path, Root]]:
    """Paths by project folder. An outer project takes in inner ones, so no file is fixed twice."""
    roots = {path: find_root(path) for path in paths}
    outermost_first = sorted(set(roots.values()), key=lambda root: root.folder)
    groups: dict[Path, dict[Path, Root]] = {}
    for path, own in sorted(roots.items()):
        outer = (root for root in outermost_first if root.tree and path.is_relative_to(root.tree))
        groups.setdefault(min(next(outer, own).folder, own.folder), {})[path] = own
    return groups


def _open_project(
    folder: Path,
    paths: dict[Path, Root],
    is_excluded: Callable[[str], bool],
    force_exclude: bool,
    buffers: Buffers,
) -> ProjectFiles:
    require_no_unfinished_write(folder)
    wanted, context = Listing(folder, is_excluded), Listing(folder)
    reasons: dict[str, str] = {}
    for path in paths:
        if path.is_dir():
            wanted.add(path)
            new = (each for each in buffers if each.is_relative_to(path) and not each.exists())
            wanted.files.update(wanted.name_of(e) for e in new if not is_excluded(e.as_posix()))
        elif is_excluded(path.as_posix()) and force_exclude:
            continue
        elif path in buffers or _is_python(path):
            wanted.files.add(wanted.name_of(path))
        else:
            reasons[wanted.name_of(path)] = "it is not a Python source file"
    for tree in {root.tree for root in paths.values()} - paths.keys():
        if tree is not None:
            context.add(tree)
    if folder not in paths:
        context.add(folder, recursive=False)

    importable = wanted.excluded | wanted.links | context.files | context.links
    sources = ProjectTexts(
        folder, wanted.files | {name for name in importable if name.endswith(".py")}, buffers
    )
    for name in wanted.files:
        try:
            sources.load(name).require_round_trip()
        except WorkspaceError as error:
            reasons[name] = str(error)
    for name in wanted.links:
        real = Path(os.path.realpath(folder / name))
        if not os.path.exists(real):
            reasons[name] = "it is a broken symbolic link"
        elif not (real.is_relative_to(folder) and wanted.name_of(real) in wanted.files):
            reasons[name] = "it links to a file outside the given paths; name it to have it checked"
    for name, cause in wanted.unlistable.items():
        reasons[name] = f"the folder cannot be listed: {cause}"

    return ProjectFiles(
        root=folder,
        sources=sources,
        data_texts=ProjectTexts(folder, wanted.data_files | context.data_files, buffers),
        targets=tuple(sorted(wanted.files - reasons.keys())),
        skipped=tuple(Skipped(name, reason) for name, reason in sorted(reasons.items())),
        named=frozenset(map(wanted.name_of, paths)),
    )


def _is_python(path: Path) -> bool:
    if has_source_suffix(path.name):
        return True
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            first_line = file.readline(200)
    except OSError:
        return True  # Loading it will name the cause.
    return first_line.startswith(b"#!") and b"python" in first_line
