"""A warm run equals a cold one, whatever happened to the project or to the cache."""

import json
import os
import random
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from command_line import BUG, COMMAND, FIXED, write

from autofix import api
from autofix.cli.main import run
from autofix.engine import fixpoint
from autofix.workspace import cache_file

Json = dict[str, Any]
Check = Callable[..., tuple[Json, Json]]

CACHE = Path(".autofix/cache")
SCRIPT = b"""\
import torch
from %s import squash

layer = torch.nn.Linear(3, 3)
h = squash(layer(torch.ones(2, 3)))
h += 1
h.sum().backward()
"""
SAVES = b"import torch\ndef squash(t):\n    return torch.sigmoid(t)\n"
SAVES_NOTHING = b"import torch\ndef squash(t):\n    return t + 1\n"
FORWARDS = b"from base import squash\n"
TABLES = [b"", b'ignore = ["augmented-assign"]', b'exclude = ["app0"]', b'exclude = ["lib1.py"]']


@pytest.fixture
def check(
    folder: Path, capsysbinary: pytest.CaptureFixture[bytes], monkeypatch: pytest.MonkeyPatch
) -> Check:
    """Gives a dry run's report and, apart, its statistics."""
    monkeypatch.setenv("AUTOFIX_DEBUG", "1")

    def call(*arguments: str) -> tuple[Json, Json]:
        run(["--dry-run", "--format", "json", "--statistics", *(arguments or ["."])])
        out, err = capsysbinary.readouterr()
        assert err == b""
        report = json.loads(out)
        return report, report.pop("statistics")

    return call


@pytest.fixture
def cold(check: Check) -> Json:
    """The report on a small project, whose cache has been written."""
    write({"pyproject.toml": b"", "main.py": SCRIPT % b"lib", "lib.py": SAVES})
    report, _ = check()
    assert len(report["findings"]) == 1
    assert CACHE.is_file()
    return report


def is_ignored(check: Check, cold: Json) -> bool:
    report, statistics = check()
    return (report, statistics["cached_entries"]) == (cold, 0)


def edit_at_random(chance: random.Random) -> None:
    library, app = f"lib{chance.randrange(2)}.py", f"app{chance.randrange(3)}"
    helper = b"\n" * chance.randrange(3) + chance.choice([SAVES, SAVES_NOTHING, FORWARDS])
    match chance.choice(["helper", "base", "shadow", "script", "delete", "configure"]):
        case "helper":
            write({library: helper})
        case "base":
            write({"base.py": chance.choice([SAVES, SAVES_NOTHING, b"def broken(:\n"])})
        case "shadow":
            write({f"{app}/{library}": helper})
        case "script":
            write({f"{app}/main.py": SCRIPT % library.removesuffix(".py").encode()})
        case "delete":
            chance.choice(sorted(set(Path().rglob("*.py")) - {Path("apart.py")})).unlink()
        case "configure":
            write({"pyproject.toml": b"[tool.autofix]\n" + chance.choice(TABLES)})


@pytest.mark.parametrize("seed", range(5))
def test_after_random_edits_a_warm_run_equals_a_cold_one(check: Check, seed: int) -> None:
    write({f"app{n}/main.py": SCRIPT % b"lib%d" % (n % 2) for n in range(3)})
    write({"lib0.py": SAVES, "lib1.py": FORWARDS, "base.py": SAVES, "pyproject.toml": b""})
    write({"apart.py": BUG})
    chance, reports = random.Random(seed), [check()[0]]
    for _ in range(12):
        edit_at_random(chance)
        warm, statistics = check()
        assert warm == check("--no-cache", ".")[0]
        assert statistics["cached_entries"] >= 1, "apart.py was analysed again"
        assert warm == check()[0], "given again"
        reports.append(warm)
    assert any(report != reports[0] for report in reports), "no edit mattered"


@pytest.mark.parametrize("changed", ["lib.py", "app/lib.py"], ids=["changed", "shadowed"])
def test_only_the_entry_that_depends_on_an_edit_is_analysed_again(
    check: Check, changed: str
) -> None:
    write({"app/main.py": SCRIPT % b"lib", "lib.py": SAVES, "a.py": BUG, "b.py": BUG})
    assert len(check()[0]["findings"]) == 3
    write({changed: SAVES_NOTHING})
    report, statistics = check()
    assert [finding["path"] for finding in report["findings"]] == ["a.py", "b.py"]
    assert (statistics["entries"], statistics["cached_entries"]) == (3, 2)


def test_an_unchanged_project_gets_its_last_outcome_and_the_fix_is_written(
    check: Check, cold: Json, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(fixpoint, "Driver", None)
    report, statistics = check()
    assert report == cold
    assert list(statistics["seconds"]) == ["discover", "scan", "analyse", "repair", "total"]
    assert run(["."]) == 0
    assert Path("main.py").read_bytes() == (SCRIPT % b"lib").replace(b"h += 1", b"h = h + 1")


@pytest.mark.parametrize(
    "arguments",
    [["--unsafe-fixes", "."], ["--ignore", "indexed-write", "."], ["a.py"]],
    ids=" ".join,
)
def test_another_request_gets_an_outcome_of_its_own(check: Check, arguments: list[str]) -> None:
    write({"pyproject.toml": b"", "a.py": BUG, "b.py": BUG.replace(b"h[", b"h.data[")})
    first = check()[0]
    assert check(*arguments)[0] == check("--no-cache", *arguments)[0] != first


@pytest.mark.parametrize("name", ["a.py", "!a.py", "?a.py"])
def test_an_edit_since_the_last_outcome_is_never_overwritten(check: Check, name: str) -> None:
    write({"pyproject.toml": b"", name: BUG})
    check()
    write({name: BUG + b"# kept\n"})
    assert run(["."]) == 0
    assert Path(name).read_bytes() == FIXED + b"# kept\n"


def test_an_edit_outside_the_given_paths_voids_the_last_outcome(check: Check, cold: Json) -> None:
    assert len(check("main.py")[0]["findings"]) == 1
    write({"lib.py": SAVES_NOTHING})
    assert check("main.py")[0]["findings"] == []


def test_a_run_on_one_file_keeps_what_is_known_of_the_others(check: Check, cold: Json) -> None:
    write({"other.py": BUG})
    check("other.py")
    _, statistics = check()
    assert statistics["cached_entries"] == statistics["entries"] == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data[::-1],
        lambda data: data.replace(b"main.py", b"nain.py"),
    ],
    ids=["empty", "short", "noise", "altered"],
)
def test_a_damaged_cache_is_replaced(
    check: Check, cold: Json, damage: Callable[[bytes], bytes]
) -> None:
    CACHE.write_bytes(damage(CACHE.read_bytes()))
    assert is_ignored(check, cold)
    assert check()[1]["cached_entries"] == 1


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_a_cache_that_is_no_file_does_no_harm(
    check: Check, cold: Json, make: Callable[[Path], None]
) -> None:
    CACHE.unlink()
    make(CACHE)
    assert is_ignored(check, cold)
    assert sorted(os.listdir(".autofix")) == [".gitignore", "cache"]


@pytest.mark.parametrize("link", [CACHE, CACHE.parent], ids=str)
def test_a_link_is_neither_read_nor_written_through(
    check: Check, cold: Json, folder: Path, link: Path
) -> None:
    outside = link.rename(folder.parent / "outside")
    link.symlink_to(outside)
    real = CACHE.resolve()
    before = real.read_bytes()
    write({"lib.py": SAVES + b"# so that there is something new to keep\n", "new.py": b""})
    assert is_ignored(check, cold)
    assert real.read_bytes() == before


def test_a_cache_that_came_with_a_copy_is_ignored_even_at_the_same_path(
    check: Check, cold: Json
) -> None:
    shutil.copytree(".autofix", "../shipped")
    shutil.rmtree(".autofix")
    shutil.copytree("../shipped", ".autofix")
    assert is_ignored(check, cold)


def test_another_version_ignores_the_cache(
    check: Check, cold: Json, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(cache_file, "__version__", "another")
    assert is_ignored(check, cold)


@pytest.mark.parametrize("name", ["interpreter/calls.py", "libraries/ops.json", "engine/search.py"])
def test_an_edit_to_the_tool_voids_the_cache(
    check: Check, cold: Json, monkeypatch: pytest.MonkeyPatch, folder: Path, name: str
) -> None:
    monkeypatch.setattr(cache_file, "_PACKAGE", folder.parent / "tool")
    write({f"../tool/{name}": b"old"})
    check()
    assert check()[1]["cached_entries"] == 1
    os.utime(f"../tool/{name}", (1, 1))
    assert is_ignored(check, cold)


def test_a_read_only_cache_is_still_read(
    check: Check, cold: Json, monkeypatch: pytest.MonkeyPatch
) -> None:
    def refuse(*_: object) -> None:
        raise PermissionError

    # Modes would not stop a test that runs as root.
    monkeypatch.setattr(os, "open", refuse)
    before = CACHE.read_bytes()
    write({"other.py": BUG})
    report, statistics = check()
    assert (len(report["findings"]), statistics["cached_entries"]) == (2, 1)
    assert CACHE.read_bytes() == before


def test_two_runs_at_once_leave_a_whole_cache(check: Check) -> None:
    write({"a.py": BUG, "b.py": BUG})
    command = [COMMAND, "--dry-run", "--format", "json", "."]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in "ab"]
    answers = [each.communicate(timeout=120) for each in runs]
    report, statistics = check()
    assert [(json.loads(out), err) for out, err in answers] == [(report, b"")] * 2
    assert statistics["cached_entries"] == 2
    assert sorted(os.listdir(".autofix")) == [".gitignore", "cache"]


def test_no_cache_does_not_read_it(check: Check, cold: Json) -> None:
    assert check("--no-cache", ".")[1]["cached_entries"] == 0


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"pyproject.toml": b"", "a.py": BUG}, ["--no-cache", "."]),
        ({"pyproject.toml": b"", "a.py": b"print(1)\n", "b.py": b""}, ["."]),
        ({"a.py": BUG}, ["a.py"]),
    ],
    ids=["switched off", "nothing to analyse", "a stray file"],
)
def test_no_folder_is_left_for_nothing(
    check: Check, files: dict[str, bytes], arguments: list[str]
) -> None:
    write(files)
    check(*arguments)
    assert sorted(os.listdir()) == sorted(files)


def test_the_api_writes_no_cache(folder: Path) -> None:
    write({"pyproject.toml": b"", "a.py": BUG})
    assert len(api.check(".").findings) == 1
    assert not CACHE.parent.exists()
