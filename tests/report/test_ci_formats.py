"""A format for CI reports a bug, and never hides it by mending the checkout."""

import gzip
import json
from pathlib import Path

import jsonschema
import pytest
from command_line import (
    BUG,
    FIXED,
    SECOND_BUG,
    SECOND_FIXED,
    autofix,
    report,
    tree,
    write,
)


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


TESTS = Path(__file__).parents[1]
BOTH = BUG + SECOND_BUG


def test_sarif_is_valid_and_holds_the_places_and_the_fixes(folder):
    cells = [{"cell_type": "code", "source": BUG.decode().splitlines(keepends=True)}]
    write(
        {
            "a b.py": BOTH,
            "bad.py": b"def (",
            "n.ipynb": json.dumps({"cells": cells}, indent=1).encode(),
        }
    )
    document = json.loads(autofix("--dry-run", "--format", "sarif", ".").stdout)
    schema = json.loads(gzip.decompress((TESTS / "data/sarif-schema-2.1.0.json.gz").read_bytes()))
    jsonschema.Draft7Validator(schema).validate(document)
    first, second, in_notebook = document["runs"][0]["results"]
    places = [each["physicalLocation"] for each in first["relatedLocations"]]
    assert [each["region"]["startLine"] for each in places] == [5, 6, 7]
    assert places[0]["artifactLocation"]["uri"] == "a%20b.py"
    line = in_notebook["locations"][0]["physicalLocation"]["region"]["startLine"]
    assert b"h[:, 0] = 0" in tree()["n.ipynb"].splitlines()[line - 1]
    for result, expected in ((first, FIXED + SECOND_BUG), (second, BUG + SECOND_FIXED)):
        (edit,) = result["fixes"][0]["artifactChanges"][0]["replacements"]
        lines, region = BOTH.decode().splitlines(keepends=True), edit["deletedRegion"]
        lines[region["startLine"] - 1 : region["endLine"] - 1] = [edit["insertedContent"]["text"]]
        assert "".join(lines).encode() == expected


def test_annotations_keep_a_hostile_name_as_text(folder):
    write({"a,b:\n::error::%.py": BUG})
    (line,) = autofix("--dry-run", "--format", "github", ".").stdout.decode().splitlines()
    assert line.startswith(
        "::error title=autofix (indexed-write),file=a%2Cb%3A%0A%3A%3Aerror%3A%3A%25.py,line=6,"
    )
    assert "%0AFix (safe): " in line
