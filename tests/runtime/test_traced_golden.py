"""Bugs that only a traced run can find, and their repairs."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from command_line import autofix

from autofix.engine.fixpoint import repair

CASES = sorted(Path(__file__).parents[2].glob("golden/traced/*/main.py"))


@pytest.mark.parametrize("program", CASES, ids=lambda path: path.parent.name)
def test_a_run_finds_and_repairs_what_the_analysis_misses(program, folder):
    text = program.read_text()
    assert not repair({"main.py": text}, ["main.py"]).findings
    expected = [
        (number, *mark.groups())
        for number, line in enumerate(text.splitlines(), 1)
        if (mark := re.search(r"# bug: (\S+), (\w+)", line))
    ]
    shutil.copy(program, folder)
    done = autofix(
        "run", "--fix", "--unsafe-fixes", "--format=json", "--", sys.executable, "main.py"
    )
    findings = json.loads(done.stdout)["findings"]
    assert [(each["line"], each["rule"], each["fix"]["safety"]) for each in findings] == expected
    assert Path("main.py").read_text() == program.with_name("fixed.py").read_text()
    assert done.returncode == 0
