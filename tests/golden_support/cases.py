"""The golden cases on disk. golden/README.md describes the layout."""

from __future__ import annotations

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

GOLDEN = Path(__file__).resolve().parents[2] / "golden"
UPDATE_VARIABLE = "UPDATE_GOLDEN"
FOLDER_VARIABLE = "GOLDEN_FOLDER"

_FIXES = {
    "raises": {"safe", "unsafe", "none"},
    "silent": {"unsafe", "none"},
    "device": {"safe"},
    "clean": {None},
}


@dataclass(frozen=True)
class Case:
    folder: Path
    expect: str
    fix: str | None
    why: str

    @classmethod
    def load(cls, folder: Path) -> Case:
        label = json.loads((folder / "case.json").read_bytes())
        case = cls(folder, label["expect"], label.get("fix"), label["why"])
        if case.fix not in _FIXES.get(case.expect, ()) or not case.why:
            raise ValueError(f"{folder / 'case.json'} is not a valid label")
        return case

    @property
    def rule(self) -> str:
        return self.folder.parent.name

    @property
    def name(self) -> str:
        return f"{self.rule}/{self.folder.name}"

    @property
    def has_intended(self) -> bool:
        return (self.folder / "intended").is_dir()

    def copy(self, target: Path, *, intended: bool = False) -> Path:
        for layer in ("program", "intended") if intended else ("program",):
            shutil.copytree(self.folder / layer, target, dirs_exist_ok=True)
        # Marks the project's root, wherever the temporary folder lies.
        (target / "pyproject.toml").touch()
        return target

    def sources(self) -> dict[str, str]:
        root = self.folder / "program"
        files = sorted(root.rglob("*.py"))
        return {each.relative_to(root).as_posix(): each.read_text("utf-8") for each in files}

    def expected(self, name: str) -> str:
        path = self.folder / name
        return path.read_bytes().decode() if path.exists() else ""

    def record(self, name: str, text: str) -> None:
        if text:
            (self.folder / name).write_bytes(text.encode())
        else:
            (self.folder / name).unlink(missing_ok=True)


def load_cases(folder: Path = GOLDEN) -> list[Case]:
    # The cases under traced/ need the tracer, and have a harness of their own.
    labels = sorted(folder.glob("*/*/case.json"))
    return [Case.load(path.parent) for path in labels if path.parts[-3] != "traced"]


def cases_under_test() -> list[Case]:
    return load_cases(Path(os.environ.get(FOLDER_VARIABLE, GOLDEN)).resolve())


def is_updating() -> bool:
    return os.environ.get(UPDATE_VARIABLE) == "1"


def sources(project: Path) -> dict[str, bytes]:
    return {str(path.relative_to(project)): path.read_bytes() for path in project.rglob("*.py")}
