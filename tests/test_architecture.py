"""The invariants of the code map."""

from __future__ import annotations

import ast
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

import pytest
from golden_support.cases import GOLDEN, Case, load_cases

from autofix.rule import Rule, load_rules

ROOT = GOLDEN.parent
ENGINE = [
    *(f"autofix/{name}.py" for name in ("limits", "rule")),
    *(f"autofix/{name}" for name in ("model", "syntax", "index", "domain", "interpreter")),
    *(f"autofix/{name}" for name in ("libraries", "analysis", "rewrite", "repair", "proof")),
    "autofix/engine",
    "rules",
]
FRONT_ENDS = [f"autofix.{name}" for name in ("bot", "cli", "report", "runtime", "workspace")]
IO_MODULES = ["glob", "httpx", "logging", "os", "pathlib", "shutil", "socket", "subprocess"]
IO_MODULES += ["tempfile", "urllib", "importlib.resources", "sys.stdin", "sys.stdout", "sys.stderr"]
IO_CALLS = {"open", "print", "input", "read_text", "read_bytes", "write_text", "write_bytes"}
# None of these touches the user's files or terminal.
MAY_DO_IO = {
    "autofix/libraries/descriptions.py": {"pathlib", "read_text"},  # shipped data
    "autofix/libraries/tables.py": {"pathlib", "read_bytes"},
}


def modules(*places: str) -> Iterator[tuple[str, ast.Module]]:
    for place in places:
        paths = [ROOT / place] if place.endswith(".py") else sorted((ROOT / place).rglob("*.py"))
        assert paths, f"{place} has moved"
        for path in paths:
            yield path.relative_to(ROOT).as_posix(), ast.parse(path.read_bytes())


def uses(path: str, tree: ast.Module, banned: list[str]) -> set[str]:
    """Which of the banned modules the file imports, at any depth, or reaches through `sys`."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                names.update(alias.name for alias in node.names)
            case ast.ImportFrom():
                package = ".".join(path.split("/")[:-1])
                module = resolve_name("." * node.level + (node.module or ""), package)
                names.update(f"{module}.{alias.name}" for alias in node.names)
            case ast.Attribute(ast.Name("sys"), attribute):
                names.add(f"sys.{attribute}")
    return {each for each in banned for name in names if f"{name}.".startswith(f"{each}.")}


def offenders(places: list[str], banned: list[str]) -> dict[str, set[str]]:
    return {path: found for path, tree in modules(*places) if (found := uses(path, tree, banned))}


def test_late_and_relative_imports_are_seen() -> None:
    tree = ast.parse("def f():\n    from .. import cli\n    import torch.nn, ossify\n")
    banned = ["autofix.cli", "torch", "os"]
    assert uses("autofix/analysis/x.py", tree, banned) == {"autofix.cli", "torch"}


def test_the_tool_never_imports_its_rules() -> None:
    assert offenders(["autofix"], ["autofix_rules", "rules"]) == {}


def test_only_the_runtime_imports_torch() -> None:
    found = offenders(["autofix", "rules"], ["torch", "numpy"])
    assert [path for path in found if not path.startswith("autofix/runtime/")] == []


def test_a_repair_loads_neither_torch_nor_the_program(tmp_path: Path) -> None:
    project = Case.load(GOLDEN / "augmented-assign" / "star-imported-layers").copy(tmp_path)
    script = (
        "import sys; from autofix.cli.main import run; status = int(run(['.']));"
        "print(status, sorted({'torch', 'numpy', 'main', 'blocks'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=project, text=True)
    assert printed.splitlines()[-1] == "0 []"


def test_the_engine_knows_no_front_end() -> None:
    assert offenders(ENGINE, [*FRONT_ENDS, "rich", "typer"]) == {}


def test_the_engine_does_no_io() -> None:
    found = {}
    for path, tree in modules(*ENGINE):
        callees = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        called = {getattr(callee, "id", None) or getattr(callee, "attr", "") for callee in callees}
        if used := (uses(path, tree, IO_MODULES) | called & IO_CALLS) - MAY_DO_IO.get(path, set()):
            found[path] = used
    assert found == {}


def test_modules_rules_and_golden_folders_correspond() -> None:
    names = {rule.name for rule in load_rules()}
    assert {path.stem.replace("_", "-") for path in ROOT.glob("rules/[!_]*.py")} == names
    assert {case.rule for case in load_cases()} == names


@pytest.mark.parametrize("rule", load_rules(), ids=lambda rule: rule.name)
def test_a_rule_has_its_page(rule: Rule) -> None:
    parts = re.split(r"^## (.*)\n", rule.page, flags=re.MULTILINE)
    assert parts[1::2] == ["The bug", "Why", "The repair", "When it is unsafe"]
    assert all(text.strip() for text in [rule.summary, *parts[2::2]])


@pytest.mark.parametrize("rule", load_rules(), ids=lambda rule: rule.name)
def test_a_rule_has_golden_cases_of_both_kinds(rule: Rule) -> None:
    labels = [case.expect for case in load_cases() if case.rule == rule.name]
    assert set(labels) - {"clean"}, "no case with a bug"
    assert labels.count("clean") >= 2, "too few cases that must not change"
