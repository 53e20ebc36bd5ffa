"""A format for CI reports a bug, and never hides it by mending the checkout."""

import json

import pytest
from command_line import BUG, FIXED, autofix, report, tree, write


@pytest.mark.parametrize("options", [[], ["--unsafe-fixes"]])
@pytest.mark.parametrize(("form", "mark"), [("github", b"::error "), ("sarif", b'"fixed": false')])
def test_a_bug_is_left_in_place_and_fails_the_job(folder, form, mark, options):
    write({"a.py": BUG})
    done = autofix(f"--format={form}", *options, ".")
    assert (done.returncode, tree()) == (1, {"a.py": BUG})
    assert mark in done.stdout
    write({"a.py": FIXED})
    assert autofix(f"--format={form}", *options, ".").returncode == 0


def test_sarif_has_our_fingerprint_under_our_own_key_alone(folder):
    write({"a.py": BUG})
    (finding,) = report(".")["findings"]
    (result,) = json.loads(autofix("--format=sarif", ".").stdout)["runs"][0]["results"]
    assert result["partialFingerprints"] == {"autofix/v1": finding["fingerprint"]}
