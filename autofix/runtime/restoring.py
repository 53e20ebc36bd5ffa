"""Putting back the files that a run's journal lists, and no others."""

from __future__ import annotations

import filecmp
import json
import os
import shutil
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from autofix.runtime.tracer.journal import FileHistory, Journal, OldFile, copy_file
from autofix.workspace.errors import cause_of

_RESULT = "restoration.json"


@dataclass
class Restoration:
    """What became of the files that one run changed. All paths are real ones."""

    restored: list[str] = field(default_factory=list)
    set_aside: list[str] = field(default_factory=list)
    """The files of which the run's version was moved to the run's folder."""
    places: list[str] = field(default_factory=list)
    """Where those versions are now."""
    new: list[str] = field(default_factory=list)
    """The files and folders that the run made, and that are still in place."""
    shared: list[str] = field(default_factory=list)
    """The files that something else wrote to as well. The run's folder has earlier versions."""
    refused: dict[str, str] = field(default_factory=dict)
    """Why the program was not allowed to change each of these files."""
    failed: dict[str, str] = field(default_factory=dict)
    """Why each of these files could not be put back, and where its old bytes are."""

    def save(self, folder: Path) -> None:
        (folder / _RESULT).write_text(json.dumps(asdict(self)), encoding="utf-8")

    @classmethod
    def take(cls, folder: Path) -> Restoration | None:
        """Reads and removes what `save` has left."""
        try:
            saved = cls(**json.loads((folder / _RESULT).read_bytes()))
        except (OSError, ValueError):
            return None
        (folder / _RESULT).unlink(missing_ok=True)
        return saved


def restore(folder: Path, project: str | None, strays: Collection[str] = ()) -> Restoration:
    """Call it only once all of the run's processes have ended. No bytes are deleted.

    `project` is given for a scratch run, whose new files are then set aside. `strays` are the
    files that earlier scratch runs have left, which are nobody's to put back.
    """
    journal = Journal(str(folder))
    journal.catch_up()
    restorer = _Restorer(journal, Restoration(refused=journal.refused), project)
    # Going backwards, a file with two names ends with the copy that was taken first.
    for path, history in reversed(journal.files.items()):
        if path not in strays:
            restorer.undo(path, history)
    # A folder can be removed only after its files, some of which may be older in the journal.
    for path in sorted(restorer.done.new, reverse=True):
        with suppress(OSError):
            if not restorer.may_stay(path):
                os.rmdir(path)
    restorer.done.new = list(filter(os.path.lexists, restorer.done.new))
    return restorer.done


def discard_copies(folder: Path, done: Restoration) -> None:
    """Removes the journal, and the copies of the files that have their old bytes again."""
    journal = Journal(str(folder))
    journal.catch_up()
    histories = (journal.files.get(path, FileHistory()) for path in (*done.shared, *done.failed))
    needed = {copy for h in histories for copy in (*h.spare_copies, h.old.copy if h.old else "")}
    for side in folder.glob("old-*"):
        for top, inner, names in os.walk(side, topdown=False):
            for path in {os.path.join(top, name) for name in inner + names} - needed:
                with suppress(OSError):
                    os.remove(path)
            with suppress(OSError):
                os.rmdir(top)
    (folder / "journal").unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _caches() -> tuple[str, ...]:
    """The beginnings of the paths where downloads and compiled code stay for the next run."""
    named = (os.environ.get(name) for name in ("XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME"))
    folders = (*filter(None, named), "~/.cache", "~/.triton")
    compiled = os.path.join(os.path.realpath(tempfile.gettempdir()), "torchinductor_")
    return compiled, *(os.path.realpath(os.path.expanduser(each)) + os.sep for each in folders)


@dataclass
class _Restorer:
    journal: Journal
    done: Restoration
    project: str | None
    caches: tuple[str, ...] = field(default_factory=_caches)

    def may_stay(self, path: str) -> bool:
        """Whether a new file or folder is left where it is.

        A scratch run's checkpoint must go, or the user's next run would resume from it. Its
        downloads may stay, and so may a log in a folder of the user's outside the project.
        """
        if self.project is None:
            return True
        if Path(path).is_relative_to(self.project):
            return False
        folder = self.journal.files.get(os.path.dirname(path))
        is_in_old_folder = folder is None or folder.old is not None
        return path.startswith(self.caches) or (is_in_old_folder and _is_text(path))

    def undo(self, path: str, history: FileHistory) -> None:
        old, is_in_place = history.old, _is_real_folder(os.path.dirname(path))
        try:
            is_shared = is_in_place and history.has_other_writer(path)
            if history.spare_copies or (is_shared and old):
                self.done.shared.append(path)
            if is_shared:
                return
            if old and not old.copy:
                self._make_folder(path)
            elif old and not (is_in_place and _is_same(path, old.copy)):
                self._put_back(path, old)
            elif not old and is_in_place and os.path.lexists(path):
                if _is_real_folder(path) or self.may_stay(path):
                    self.done.new.append(path)
                else:
                    self._set_aside(path)
        except OSError as error:
            where = f" The old file is {old.copy}" if old and old.copy else ""
            self.done.failed[path] = f"{cause_of(error)}.{where}"

    def _put_back(self, path: str, old: OldFile) -> None:
        self._make_folder(os.path.dirname(path))
        if _is_same_inode(path, old):
            # Writing into the same file serves its hard links and whoever holds it open.
            copy_file(path, self._place_for(path))
            self.done.set_aside.append(path)
            copy_file(old.copy, path)
        else:
            staged = Path(path).with_name(f".autofix-{os.getpid()}-back.tmp")
            try:
                copy_file(old.copy, str(staged))
                self._set_aside(path)
                staged.replace(path)
            finally:
                staged.unlink(missing_ok=True)
        self.done.restored.append(path)

    def _make_folder(self, folder: str) -> None:
        """The journal's paths are real ones, so a link or a file in a folder's place must go."""
        if not _is_real_folder(folder):
            if (parent := os.path.dirname(folder)) != folder:
                self._make_folder(parent)
            self._set_aside(folder)
            os.mkdir(folder)

    def _set_aside(self, path: str) -> None:
        if _is_real_folder(path) and not os.listdir(path):
            os.rmdir(path)
        elif os.path.lexists(path):
            shutil.move(path, self._place_for(path))
            self.done.set_aside.append(path)

    def _place_for(self, path: str) -> str:
        place = self.journal.free_place("written", path)
        os.makedirs(os.path.dirname(place), exist_ok=True)
        self.done.places.append(place)
        return place


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and os.path.realpath(path) == path


def _is_text(path: str) -> bool:
    """A file counts as text if its beginning has no NUL byte, which is git's test too."""
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return b"\0" not in file.read(8000)


def _is_same(path: str, copy: str) -> bool:
    if os.path.islink(path) or os.path.islink(copy):
        are_links = os.path.islink(path) and os.path.islink(copy)
        return are_links and os.readlink(path) == os.readlink(copy)
    filecmp.clear_cache()
    return os.path.isfile(path) and filecmp.cmp(path, copy, shallow=False)


def _is_same_inode(path: str, old: OldFile) -> bool:
    if os.path.islink(path) or os.path.islink(old.copy) or not os.path.isfile(path):
        return False
    status = os.stat(path)
    is_same = [status.st_dev, status.st_ino, status.st_nlink] == old.inode
    return is_same and os.access(path, os.W_OK)
