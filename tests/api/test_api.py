"""The Python API, and the example of a rule pack."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import BUG, FIXED, autofix, git_apply, tree, write

from autofix import api

pytestmark = pytest.mark.usefixtures("folder")


def test_check_writes_only_when_it_is_told_to():
    write({"a.py": BUG})
    result = api.check(Path("a.py"))
    assert [(each.rule, each.place.line) for each in result.findings] == [("indexed-write", 6)]
    assert tree() == {"a.py": BUG}
    result.write()
    assert tree() == {"a.py": FIXED}
    write({"a.py": BUG})
    git_apply(result.patch)
    assert tree() == {"a.py": FIXED}


def test_a_text_is_fixed():
    text, (finding,) = api.fix_source(BUG.decode())
    assert (text, finding.fix.safety) == (FIXED.decode(), api.Safety.SAFE)
    assert api.fix_source(BUG.decode() + "# autofix: ignore-file\n")[1] == ()


def test_wrong_calls_name_the_cause():
    with pytest.raises(api.WorkspaceError, match="no such file"):
        api.check("absent.py")
    with pytest.raises(TypeError, match="list of strings"):
        api.check(".", select="leaf-write")
    with pytest.raises(ValueError, match="syntax error at line 1"):
        api.fix_source("def (")


def test_the_example_pack_installs_and_its_rule_is_used(folder):
    pack = shutil.copytree(Path(__file__).parents[2] / "examples/rule_pack", folder.parent / "pack")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", "../site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, pack], check=True)
    program = BUG.replace(b"h[:, 0] = 0", b"print(h.numpy())")
    write({"a.py": program, "pyproject.toml": b""})
    assert b"error[tensor-to-numpy]" in autofix("--dry-run", ".").stderr  # fills the cache
    with_pack = os.environ | {"PYTHONPATH": str(folder.parent / "site")}
    switched_off = autofix("--check", "--select=tensor-to-numpy", ".", env=with_pack)
    assert b"error[tensor-to-numpy]" in switched_off.stdout
    done = autofix(".", env=with_pack)
    assert b"error[acme-numpy-on-cpu]" in done.stdout
    assert tree()["a.py"] == program.replace(b"numpy()", b"detach().cpu().numpy()")
