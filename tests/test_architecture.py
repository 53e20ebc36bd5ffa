"""The invariants of the code map."""

from __future__ import annotations

import ast
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest
from golden_support.cases import GOLDEN, Case, load_cases

from autofix.rule import Rule, load_rules

ROOT = GOLDEN.parent
STATIC_RULES = [rule for rule in load_rules() if not rule.needs_run]
# Each imports only from those before it.
LAYERS = [
    "__init__",
    "backports",
    "limits",
    "collector",
    "model",
    "syntax",
    "index",
    "domain",
    "interpreter",
    "libraries",
    "dataflow",
    "analysis",
    "rewrite",
    "repair",
    "proof",
    "rule",
    "engine",
    "patch",
    "workspace",  # the first that may touch files and processes
    "report",
    "checking",
    "api",
    "runtime",
    "bot",
    "jupyter",
    "watching",
    "server",
    "cli",
    "__main__",
]
PURE_LAYERS = LAYERS[: LAYERS.index("workspace")]

IO_MODULES = ["glob", "httpx", "logging", "os", "pathlib", "shutil", "socket", "subprocess"]
IO_MODULES += ["tempfile", "urllib", "importlib.resources", "sys.stdin", "sys.stdout", "sys.stderr"]
IO_MODULES += ["multiprocessing", "selectors", "signal"]
HARMLESS = {"os.fsdecode", "os.fsencode", "os.path.isabs"}  # they only work on strings
IO_CALLS = {"open", "print", "input", "read_text", "read_bytes", "write_text", "write_bytes"}
# These read data that is shipped with the tool.
MAY_DO_IO = {
    "autofix/libraries/descriptions.py": {"pathlib", "read_text"},
    "autofix/libraries/tables.py": {"pathlib", "read_bytes"},
}
# Every built-in rule may use these beside the modules that the manual names.
SHARED_REPAIRS = ["autofix.repair", "autofix.model.equivalence"]
# A rule with `detect` or `scan` may read these too.
FOR_DETECTORS = ["autofix.syntax", "autofix.index", "autofix.domain", "autofix.analysis.stacks"]
FOR_DETECTORS += [f"autofix.libraries.pytorch.{name}" for name in ("extents", "modules", "unseen")]
FOR_DETECTORS += ["autofix.libraries.pytorch.ops", "autofix.libraries.read_facts"]
# These folders of tests/ mirror no package: they test the wheel and the hook, rules/ and scripts/.
OTHER_TEST_FOLDERS = {"distribution", "rules", "scripts"}
# Only these tests lie directly in tests/, because they span all packages.
TOP_LEVEL_TESTS = {"test_architecture.py", "test_differential.py", "test_golden.py"}


Files = dict[str, ast.Module]


@cache
def files_in(folder: str) -> Files:
    paths = sorted((ROOT / folder).rglob("*.py"))
    assert paths, f"{folder} has moved"
    return {path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes()) for path in paths}


def parsed(**texts: str) -> Files:
    """`model__a="..."` stands for autofix/model/a.py."""
    return {
        f"autofix/{name.replace('__', '/')}.py": ast.parse(text) for name, text in texts.items()
    }


def module_of(path: str) -> str:
    return path.removesuffix(".py").replace("/", ".")


def layer_of(module: str) -> str:
    return module.split(".")[1]


def pure_files() -> Files:
    tool = files_in("autofix").items()
    pure = {path: tree for path, tree in tool if layer_of(module_of(path)) in PURE_LAYERS}
    return pure | files_in("rules")


def imported(path: str, tree: ast.Module) -> Iterator[str]:
    """The dotted names that the file imports, at any depth, or reaches through `sys`."""
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                package = ".".join(path.split("/")[:-1])
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
            case ast.Attribute(ast.Name("sys"), attribute):
                yield f"sys.{attribute}"


def uses(path: str, tree: ast.Module, banned: list[str]) -> set[str]:
    names = set(imported(path, tree)) - HARMLESS
    return {each for each in banned for name in names if f"{name}.".startswith(f"{each}.")}


def offenders(files: Files, banned: list[str]) -> dict[str, set[str]]:
    return {path: found for path, tree in files.items() if (found := uses(path, tree, banned))}


def imports(files: Files) -> set[tuple[str, str]]:
    """Which of the files imports which, as pairs of module names."""
    known = {module_of(path).removesuffix(".__init__"): module_of(path) for path in files}
    return {
        (module_of(path), target)
        for path, tree in files.items()
        for name in imported(path, tree)
        if (target := known.get(name) or known.get(name.rpartition(".")[0]))
    }


def upward(pairs: set[tuple[str, str]]) -> set[tuple[str, str]]:
    return {(a, b) for a, b in pairs if LAYERS.index(layer_of(a)) < LAYERS.index(layer_of(b))}


def cycle(pairs: set[tuple[str, str]]) -> list[str]:
    """A cycle among the modules and subpackages of some package, if there is one.

    Each cycle between modules makes one, in the innermost package that holds them all.
    """
    sorter = TopologicalSorter[str]()
    for pair in sorted(pairs):
        a, b = (name.split(".") for name in pair)
        shared = next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(a))
        sorter.add(".".join(a[: shared + 1]), ".".join(b[: shared + 1]))
    try:
        sorter.prepare()
    except CycleError as error:
        return error.args[1]
    return []


def io_in(files: Files) -> dict[str, set[str]]:
    found = {}
    for path, tree in files.items():
        callees = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        called = {getattr(callee, "id", None) or getattr(callee, "attr", "") for callee in callees}
        if used := uses(path, tree, IO_MODULES) | called & IO_CALLS:
            found[path] = used
    return found


def shared_class_names(files: Files) -> dict[str, list[str]]:
    homes = defaultdict(list)
    for path, tree in files.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(path)
    return {name: paths for name, paths in homes.items() if len(paths) > 1}


def public_modules() -> list[str]:
    rows = re.findall(r"^\| (`autofix\.[^|]+)\|", (ROOT / "docs/extending.md").read_text(), re.M)
    return re.findall(r"`([\w.]+)`", "".join(rows))


def internals(path: str, tree: ast.Module, allowed: list[str]) -> set[str]:
    """What the file imports from autofix, other than from the allowed modules."""
    prefixes = tuple(f"{module}." for module in allowed)
    names = (name for name in imported(path, tree) if name.partition(".")[0] == "autofix")
    return {name for name in names if not f"{name}.".startswith(prefixes)}


def files_with_tests() -> Files:
    return {path: tree for path, tree in files_in("tests").items() if "/test_" in path}


def folders_of(paths: Iterable[str]) -> set[str]:
    """The folders of tests/ that hold the paths, or are named by them."""
    return {path.split("/")[1] for path in paths}


def listed_tests(name: str) -> list[str]:
    return (ROOT / "tests" / name).read_text().split()


def test_the_table_lists_every_layer() -> None:
    assert {layer_of(module_of(path)) for path in files_in("autofix")} == set(LAYERS)


def test_a_layer_imports_only_from_those_before_it() -> None:
    assert upward(imports(files_in("autofix"))) == set()


def test_no_modules_or_packages_import_each_other() -> None:
    assert cycle(imports(files_in("autofix"))) == []


def test_the_prover_knows_no_repair() -> None:
    assert offenders(files_in("autofix/proof"), ["autofix.repair"]) == {}


def test_the_example_pack_imports_only_public_modules() -> None:
    for path, tree in files_in("examples/rule_pack").items():
        assert internals(path, tree, public_modules()) == set()


@pytest.mark.parametrize("path", files_in("rules"))
def test_a_built_in_rule_imports_no_internals_but_those_of_its_kind(path: str) -> None:
    tree = files_in("rules")[path]
    defined = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    extra = FOR_DETECTORS if defined & {"detect", "scan"} else []
    assert internals(path, tree, [*public_modules(), *SHARED_REPAIRS, *extra]) == set()


def test_an_import_of_internals_is_seen() -> None:
    tree = ast.parse("from autofix import rule, engine\nfrom autofix.model.hazards import Hazard")
    found = internals("rules/a.py", tree, public_modules())
    assert found == {"autofix.engine", "autofix.model.hazards.Hazard"}


def test_class_names_are_unique() -> None:
    # The tracer runs in the user's process, and so repeats what it cannot import.
    files = {path: tree for path, tree in files_in("autofix").items() if "/tracer/" not in path}
    assert shared_class_names(files) == {}


@pytest.mark.parametrize(
    "text",
    [
        "import autofix.cli.b",
        "from autofix.cli import b",
        "def late():\n    from ..cli.b import name",
        "if TYPE_CHECKING:\n    from autofix.cli.b import Name",
    ],
)
def test_an_upward_import_is_seen(text: str) -> None:
    files = parsed(model__a=text, cli__b="import autofix.model.a")
    assert upward(imports(files)) == {("autofix.model.a", "autofix.cli.b")}


def test_a_cycle_between_modules_is_seen() -> None:
    chain = {"cli__a": "from . import b", "cli__b": "from .c import name"}
    assert cycle(imports(parsed(**chain, cli__c=""))) == []
    found = cycle(imports(parsed(**chain, cli__c="def late():\n    import autofix.cli.a")))
    assert set(found) == {"autofix.cli.a", "autofix.cli.b", "autofix.cli.c"}


def test_a_cycle_between_subpackages_is_seen() -> None:
    files = parsed(cli__x__a="from ..y import b", cli__y__b="from ..x import c", cli__x__c="")
    assert set(cycle(imports(files))) == {"autofix.cli.x", "autofix.cli.y"}


def test_io_and_shared_class_names_are_seen() -> None:
    files = parsed(a="import os\nclass Twin: ...", b="class Twin:\n    text = open('f')")
    assert io_in(files) == {"autofix/a.py": {"os"}, "autofix/b.py": {"open"}}
    assert shared_class_names(files) == {"Twin": ["autofix/a.py", "autofix/b.py"]}


def test_late_and_relative_imports_are_seen() -> None:
    tree = ast.parse("def f():\n    from .. import cli\n    import torch.nn, ossify\n")
    banned = ["autofix.cli", "torch", "os"]
    assert uses("autofix/analysis/x.py", tree, banned) == {"autofix.cli", "torch"}


def test_the_tool_never_imports_its_rules() -> None:
    assert offenders(files_in("autofix"), ["autofix_rules", "rules"]) == {}


def test_only_the_runtime_imports_torch() -> None:
    found = offenders(files_in("autofix") | files_in("rules"), ["torch", "numpy"])
    assert [path for path in found if not path.startswith("autofix/runtime/")] == []


def test_a_repair_loads_neither_torch_nor_the_program(tmp_path: Path) -> None:
    project = Case.load(GOLDEN / "augmented-assign" / "star-imported-layers").copy(tmp_path)
    script = (
        "import sys; from autofix.cli.main import run; status = int(run(['.']));"
        "print(status, sorted({'torch', 'numpy', 'main', 'blocks'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=project, text=True)
    assert printed.splitlines()[-1] == "0 []"


def test_the_pure_layers_and_the_rules_know_no_front_end() -> None:
    front_ends = [f"autofix.{name}" for name in LAYERS if name not in PURE_LAYERS]
    assert offenders(pure_files(), [*front_ends, "rich", "typer"]) == {}


def test_the_pure_layers_and_the_rules_read_only_shipped_data() -> None:
    assert io_in(pure_files()) == MAY_DO_IO


def test_modules_rules_and_golden_folders_correspond() -> None:
    names = {rule.name for rule in load_rules()}
    assert {path.stem.replace("_", "-") for path in ROOT.glob("rules/[!_]*.py")} == names
    assert {case.rule for case in load_cases()} == {rule.name for rule in STATIC_RULES}


@pytest.mark.parametrize("rule", load_rules(), ids=lambda rule: rule.name)
def test_a_rule_has_its_page(rule: Rule) -> None:
    parts = re.split(r"^## (.*)\n", rule.page, flags=re.MULTILINE)
    titles = [each for each in parts[1::2] if each != "The wrong cure"]
    assert titles == ["The bug", "Why", "The repair", "When the repair is unsafe"]
    assert all(text.strip() for text in [rule.summary, *parts[2::2]])


@pytest.mark.parametrize("rule", STATIC_RULES, ids=lambda rule: rule.name)
def test_a_rule_has_golden_cases_of_both_kinds(rule: Rule) -> None:
    labels = [case.expect for case in load_cases() if case.rule == rule.name]
    assert set(labels) - {"clean"}, "no case with a bug"
    assert labels.count("clean") >= 2, "too few cases that must not change"


def test_the_tests_mirror_the_packages() -> None:
    folders = folders_of(files_with_tests())
    assert folders - set(LAYERS) == OTHER_TEST_FOLDERS | TOP_LEVEL_TESTS
    packages = {path.parent.name for path in ROOT.glob("autofix/*/__init__.py")}
    assert packages - folders == {"model"}  # It is plain data, which every other test uses.


def test_a_test_file_says_what_it_tests() -> None:
    assert [path for path, tree in files_with_tests().items() if not ast.get_docstring(tree)] == []


def test_no_two_test_files_share_a_name() -> None:
    # pytest imports a test file by its bare name, unless its folder is a package as bot/ is.
    names = Counter(Path(path).name for path in files_with_tests() if "/bot/" not in path)
    assert [name for name, count in names.items() if count > 1] == []


def test_the_quick_run_touches_every_folder() -> None:
    missed = folders_of(files_with_tests()) - folders_of(listed_tests("quick.txt"))
    assert missed <= TOP_LEVEL_TESTS


@pytest.mark.parametrize("name", ["portable.txt", "quick.txt"])
def test_a_list_of_tests_names_only_tests_that_exist(name: str) -> None:
    for line in listed_tests(name):
        path, _, function = line.partition("::")
        assert (ROOT / path).exists(), line
        assert not function or f"def {function}(" in (ROOT / path).read_text(), line
