"""Hold the tool to the golden files, and the golden files to real torch.

UPDATE_GOLDEN=1 rewrites the expected diffs and reports. See golden/README.md.
"""

from __future__ import annotations

import contextlib
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from golden_support.cases import GOLDEN, Case, cases_under_test, is_updating, sources
from golden_support.runner import Run, Runner

from autofix.cli.main import run
from autofix.rule import load_rules
from autofix.workspace.debugging import DEBUG_VARIABLE

FAMILY = re.compile(
    "modified by an inplace operation|a second time|leaf Variable|modified inplace"
    "|more than one element of the written-to tensor|Can't call numpy|'retain_variables'"
    "|does not require grad|empty parameter list|non-leaf Tensor|0-dim|Legacy autograd|NoneType"
    "|Mismatch in shape|invalid syntax|reinforce|nested_tensorlist"
)

WARNING_RULES = [rule.name for rule in load_rules() if rule.warns]
EVERY_RULE = ("--select", ",".join(["ALL", *WARNING_RULES]))
"""Named, so that a warning that is left shows in the exit status."""


@dataclass(frozen=True)
class Answer:
    status: int
    out: str
    err: str


Autofix = Callable[..., Answer]


@pytest.fixture(scope="module")
def runner() -> Iterator[Runner]:
    with contextlib.closing(Runner()) as started:
        yield started


@pytest.fixture
def autofix(capsysbinary: pytest.CaptureFixture[bytes], monkeypatch: pytest.MonkeyPatch) -> Autofix:
    monkeypatch.setenv(DEBUG_VARIABLE, "1")

    def call(project: Path, *flags: str) -> Answer:
        capsysbinary.readouterr()
        with contextlib.chdir(project):
            status = run([*flags, "."])
        out, err = capsysbinary.readouterr()
        return Answer(status, out.decode(), err.decode())

    return call


def marked(case: Case):
    """Measuring coverage makes a case that spends the whole budget ten times as slow."""
    marks = [pytest.mark.no_cover] if "long-loop" in case.name or "two-causes" in case.name else []
    return pytest.param(case, id=case.name, marks=marks)


@pytest.mark.parametrize("case", [marked(each) for each in cases_under_test()])
def test_case(case: Case, autofix: Autofix, runner: Runner, tmp_path: Path) -> None:
    original = case.copy(tmp_path / "original")
    project = case.copy(tmp_path / "project")
    answer = autofix(project, "--dry-run", "--unsafe-fixes")
    assert sources(project) == sources(original), "a dry run wrote"
    for name, text in (("expected.diff", answer.out), ("expected.txt", answer.err)):
        if is_updating():
            case.record(name, text)
        assert text == case.expected(name), f"{name} differs"

    reference = check_label(case, runner, original, tmp_path)
    if case.expect == "clean":
        assert (answer.status, answer.out) == (0, ""), "a false alarm"
        assert "found no bugs" in answer.err, "a false warning"
        return
    assert f"[{case.rule}]" in answer.err, "the bug was missed, or another rule reports it"
    assert answer.status == ("error[" in answer.err), "only a warning leaves the status alone"
    assert bool(answer.out) == (case.fix != "none"), "whether there is a fix"
    if case.fix == "none":
        return

    safe_is_enough = autofix(project, *EVERY_RULE).status == 0
    if not safe_is_enough:
        if sources(project) != sources(original) and reference.error is None:
            difference = runner.run(project, "reference").difference(reference)
            assert difference is None, "the safe fixes changed the reference results"
        assert autofix(project, "--unsafe-fixes", *EVERY_RULE).status == 0, "a finding is left"
    assert sources(project) == patched(case, tmp_path / "patched"), "it wrote another patch"

    after = runner.run(project)
    assert after.error is None, "the fixed program fails"
    assert ("safe" if safe_is_enough else "unsafe") == case.fix
    must_equal_reference = case.fix == "safe" and reference.error is None
    if must_equal_reference or not case.has_intended:
        assert after.difference(reference) is None, "these are not the reference results"
    if case.has_intended:
        intended = runner.run(case.copy(tmp_path / "intended", intended=True))
        assert after.difference(intended) is None, "these are not the intended results"
    if case.expect == "device":
        assert runner.run(project, "accelerator").error is None

    fixed = sources(project)
    assert autofix(project, "--unsafe-fixes", *EVERY_RULE).status == 0, "a second run found more"
    assert sources(project) == fixed, "a second run changed more"


def check_label(case: Case, runner: Runner, original: Path, scratch: Path) -> Run:
    """Prove that the program is what its label says, and return its reference run."""
    before, reference = runner.run(original), runner.run(original, "reference")
    if case.expect == "raises":
        assert FAMILY.search(before.error or ""), f"mislabelled: {before.error or 'it runs'}"
        return reference
    assert (before.error, reference.error) == (None, None), "mislabelled: it fails"
    assert any(before.numbers().values()), "it leaves no numbers to compare"
    if case.expect == "silent" and case.rule in WARNING_RULES:
        intended = runner.run(case.copy(scratch / "meant", intended=True))
        assert intended.error is None and before.difference(intended), "mislabelled: it is right"
    elif case.expect == "silent":
        assert before.difference(reference), "mislabelled: its gradients are right"
    else:
        assert before.difference(reference) is None, "mislabelled: its gradients are wrong"
    if case.expect == "device":
        error = runner.run(original, "accelerator").error or "it runs"
        assert "can't convert meta device type tensor to numpy" in error, f"mislabelled: {error}"
    return reference


def patched(case: Case, target: Path) -> dict[str, bytes]:
    """The program as git leaves it after applying the expected diff."""
    case.copy(target)
    # No repository, even if the temporary folder lies in one, and nobody's line-ending settings.
    git = ["git", "--git-dir=none", "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn"]
    subprocess.run([*git, case.folder / "expected.diff"], cwd=target, check=True)
    return sources(target)


def test_safe_fixes_repair_the_demo(autofix: Autofix, runner: Runner, tmp_path: Path) -> None:
    shutil.copyfile(GOLDEN.parent / "examples" / "actor_critic.py", tmp_path / "main.py")
    (tmp_path / "pyproject.toml").touch()
    assert "modified by an inplace operation" in (runner.run(tmp_path).error or "")
    reference = runner.run(tmp_path, "reference")
    assert autofix(tmp_path).status == 0
    assert runner.run(tmp_path).difference(reference) is None


def test_the_popular_cure_is_told_from_the_reference(runner: Runner, tmp_path: Path) -> None:
    """Moving the step last runs, but the critic then descends the actor's loss too."""
    text = (GOLDEN.parent / "examples" / "actor_critic.py").read_text()
    (tmp_path / "main.py").write_text(text)
    reference = runner.run(tmp_path, "reference")
    first, last = "    critic_optimizer.step()\n", "    actor_optimizer.step()\n"
    (tmp_path / "main.py").write_text(text.replace(first, "").replace(last, first + last))
    cured = runner.run(tmp_path)
    assert (cured.error, reference.error) == (None, None)
    step = "gradients of optimizer 1, step 1"
    assert cured.series[step] != pytest.approx(reference.series[step], rel=1e-3)
    assert cured.difference(reference) is not None
