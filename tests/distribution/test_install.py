"""The tool works as users get it: outside the checkout, in an environment without torch."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from golden_support.cases import GOLDEN, Case, sources

CHECKOUT = GOLDEN.parent
# It needs the shipped op tables, a framework's model, a rule and libcst.
CASE = GOLDEN / "step-before-backward" / "lightning-manual"
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def call(*command: str | Path, cwd: Path, status: int = 0) -> str:
    # Under a git hook, GIT_DIR would point these commands at the real repository.
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "PYTHONPATH"))}
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("venv")
    call(sys.executable, "-m", "venv", "--without-pip", ".", cwd=folder)
    return folder / "bin"


@pytest.fixture
def checkout(tmp_path: Path) -> Path:
    """A copy to build from, since a build leaves files behind and reuses stale ones."""
    copy = tmp_path / "checkout"
    for name in ("autofix", "rules"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in CHECKOUT.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copyfile(path, copy / path.name)
    return copy


def install(environment: Path, requirement: str | Path) -> None:
    pip = (*PIP, "--python", environment / "python")
    call(*pip, "uninstall", "--yes", "torch-autofix", cwd=environment)
    assert not (environment / "autofix").exists()
    call(*pip, "install", "--no-compile", requirement, cwd=environment)


def assert_repairs(environment: Path, project: Path) -> None:
    case, python = Case.load(CASE), environment / "python"
    original = sources(case.copy(project))
    call(python, "-c", "import torch", cwd=project, status=1)
    patch = call(environment / "autofix", "--dry-run", ".", cwd=project, status=1)
    assert patch == case.expected("expected.diff")
    call(python, "-m", "autofix", ".", cwd=project)
    assert sources(project) != original
    assert call(environment / "autofix", "--dry-run", ".", cwd=project) == ""


def test_a_wheel_repairs_a_program(environment: Path, checkout: Path, tmp_path: Path) -> None:
    call(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, checkout, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    install(environment, wheel)
    shutil.rmtree(checkout)
    assert_repairs(environment, tmp_path / "project")


def test_the_sdist_holds_the_package_and_no_tests(checkout: Path) -> None:
    (checkout / "tests").mkdir()
    shutil.copy(__file__, checkout / "tests")
    build = "from setuptools.build_meta import build_sdist; build_sdist('dist')"
    call(sys.executable, "-c", build, cwd=checkout)
    with tarfile.open(*checkout.glob("dist/*.tar.gz")) as archive:
        tops = {name.split("/")[1] for name in archive.getnames() if "/" in name}
    assert tops & {"autofix", "rules", "tests"} == {"autofix", "rules"}


def test_a_git_url_repairs_a_program(environment: Path, checkout: Path, tmp_path: Path) -> None:
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    call(*git, "init", cwd=checkout)
    call(*git, "add", ".", cwd=checkout)
    call(*git, "commit", "--no-gpg-sign", "--no-verify", "-m", "Snapshot", cwd=checkout)
    install(environment, f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)
    assert_repairs(environment, tmp_path / "project")
