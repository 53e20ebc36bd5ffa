"""The report as text and as JSON, from findings that are made by hand."""

import json
import re
from dataclasses import replace

from autofix.model.findings import Change, Finding, Fix, Place, Safety, Skipped
from autofix.report.contents import Report
from autofix.report.json_format import render_json
from autofix.report.text import render_text

TRAIN = """\
def step(x):
    h = encode(x)
    h[:, 0] = 0
    loss = h.sum()
    log(loss)
    loss.backward()
"""
NETS = "def encode(x):\n    return torch.sigmoid(x)\n"
CLONED = TRAIN.replace("    h[:", "    h = h.clone()\n    h[:")
SAFE = Fix(
    Safety.SAFE,
    "Clone `h` before the write.",
    "The saved tensor keeps its value.",
    (Change("train.py", TRAIN, CLONED),),
)
UNSAFE = replace(SAFE, safety=Safety.UNSAFE, effect="An alias no longer sees the write.")
WRITE = Place("train.py", 3, 5, 3, 16)
FINDING = Finding(
    rule="indexed-write",
    place=WRITE,
    message="`h` is overwritten before the backward pass needs it",
    why="sigmoid computes its gradient from its own result.",
    error="modified by an inplace operation",
    fingerprint="f1",
    saved=Place("nets.py", 2, 12, 2, 28, "sigmoid saves its result", (Place("train.py", 2),)),
    written=WRITE,
    backward=Place("train.py", 6, 5, 6, 20),
    fix=UNSAFE,
)
FIXED = replace(FINDING, fix=SAFE, fixed=True)
WARNING = replace(FINDING, error=None, is_warning=True, fix=None)


def report(*findings, **fields):
    defaults = {"sources": {"train.py": TRAIN, "nets.py": NETS}, "checked": 2}
    if any(finding.fixed for finding in findings):
        defaults["changed"] = ("train.py",)
    return Report(findings, **defaults | fields)


def excerpt_of(source, place):
    finding = replace(FINDING, place=place, saved=None, written=None, backward=None, fix=None)
    text = render_text(report(finding, sources={"m.py": source}))
    return [line[5:] for line in text.split("\n") if line[3:5] == "| "]


def test_the_short_form_says_each_thing_once():
    finding = replace(FINDING, said_by_labels=FINDING.why, why=f"{FINDING.why} It needs `gated`.")
    text = render_text(report(finding))
    assert "  ::: nets.py:2:12, reached from train.py:2\n" in text
    assert [line for line in text.split("\n") if line.startswith(("   = ", "   | +"))] == [
        "   = why: It needs `gated`.",
        "   = unsafe fix (not applied): Clone `h` before the write.",
        "   = what changes: An alias no longer sees the write.",
        "   | + h = h.clone()",
    ]


def test_a_fix_that_only_lacks_a_proof_says_what_to_check():
    text = render_text(report(replace(FINDING, fix=replace(UNSAFE, may_be_exact=True))))
    assert "= what to check: " in text and "what changes" not in text


def test_crashes_come_first_unless_a_log_has_ranked_the_findings():
    findings = (
        replace(WARNING, rule="warning"),
        replace(FINDING, rule="silent", error=None),
        replace(FINDING, rule="old-api", error="invalid index of a 0-dim tensor"),
        replace(FINDING, rule="freed", error="Trying to backward through the graph a second time"),
    )

    def order(**fields):
        return re.findall(r"(?m)^\w+\[(.*?)\]", render_text(report(*findings, **fields)))

    assert order() == ["freed", "old-api", "silent", "warning"]
    assert order(is_ranked=True) == ["warning", "silent", "old-api", "freed"]


def test_many_warnings_of_one_kind_are_one_entry_with_every_place():
    warnings = [replace(WARNING, place=Place("train.py", line)) for line in range(1, 10)]
    warnings[2] = replace(warnings[2], message=WARNING.message.replace("`h`", "`g`"))
    text = render_text(report(*warnings))
    assert text.count("warning[") == 1 and "the same in 8 more places:" in text
    assert "train.py:2: h = encode(x)\n" in text and "train.py:3: `g` is overwritten" in text
    assert all(f"train.py:{line}" in text for line in range(1, 10))
    assert render_text(report(*warnings, is_verbose=True)).count("warning[") == 9


def test_warnings_whose_fixes_change_different_things_stay_apart():
    fixes = (UNSAFE, replace(UNSAFE, effect="It trains something else."))
    assert render_text(report(*(replace(WARNING, fix=f) for f in fixes))).count("warning[") == 2


def test_a_whole_report_in_the_long_form():
    expected = """\
error[indexed-write]: `h` is overwritten before the backward pass needs it
  --> train.py:3:5
   |
 3 | h[:, 0] = 0
   | ^^^^^^^^^^^ written here
...
 6 | loss.backward()
   | --------------- the backward pass runs here
   |
  ::: nets.py:2:12, reached from train.py:2
   |
 2 | return torch.sigmoid(x)
   |        ---------------- sigmoid saves its result
   |
   = saved via: train.py:2 -> nets.py:2
   = why: sigmoid computes its gradient from its own result.
   = torch raises: modified by an inplace operation
   = unsafe fix (not applied): Clone `h` before the write.
   = what changes: An alias no longer sees the write.
  ::: train.py
   |   h = encode(x)
   | + h = h.clone()
   |   h[:, 0] = 0

Checked 2 files and found 1 bug.
As it is, the program will crash.
1 bug has only an unsafe fix, which may change the training.

Next
  Review the unsafe fixes: autofix --dry-run --unsafe-fixes 'my repo'
  Apply the unsafe fixes: autofix --unsafe-fixes 'my repo'
"""
    assert render_text(report(FINDING, arguments=("my repo",), is_verbose=True)) == expected


def test_a_clean_run_is_one_line():
    assert render_text(report()) == "Checked 2 files and found no bugs.\n"


def test_checking_nothing_does_not_read_as_a_clean_run():
    text = render_text(Report(skipped=(Skipped("old.py", "bad syntax"),)))
    assert text == "skipped old.py: bad syntax\n\nNo Python file was checked (1 skipped).\n"


def test_an_applied_fix_needs_no_diff_and_no_warning():
    text = render_text(report(FIXED))
    assert "safe fix (applied): Clone" in text
    assert text.endswith("Fixed 1 bug in train.py.\n")
    assert "h.clone()" not in text


def test_a_dry_run_never_claims_to_have_written():
    text = render_text(report(FIXED, FINDING, dry_run=True, base="/my repo"))
    assert "safe fix (in the patch)" in text
    assert "No file was changed" in text
    assert "Even with the patch, the program will still crash" in text
    assert "git -C '/my repo' apply" in text


def test_an_applied_unsafe_fix_is_pointed_out():
    text = render_text(report(replace(FINDING, fixed=True), unsafe_fixes=True))
    assert "1 fix is unsafe" in text


def test_unsafe_fixes_are_not_suggested_when_already_on():
    text = render_text(report(FINDING, unsafe_fixes=True))
    assert "1 bug has a fix that was not applied" in text
    assert "--unsafe-fixes" not in text


def test_a_silent_bug_is_not_said_to_crash():
    text = render_text(report(replace(FINDING, error=None, fix=None, advice="Choose an order.")))
    assert "will train with wrong gradients" in text
    assert "no automatic fix: Choose an order." in text
    assert "crash" not in text


def test_a_shared_fix_is_shown_once():
    text = render_text(report(FINDING, replace(FINDING, place=Place("train.py", 4))))
    assert text.count("+ h = h.clone()") == 1
    assert "the same as for the indexed-write error at train.py:3" in text


def test_a_long_chain_of_calls_is_shortened():
    calls = tuple(Place("train.py", line) for line in range(1, 8))
    finding = replace(FINDING, saved=replace(FINDING.saved, via=calls))
    text = render_text(report(finding, is_verbose=True))
    assert "train.py:1 -> train.py:2 -> (4 more calls) -> train.py:7 -> nets.py:2" in text


def test_underlines_allow_for_tabs_and_wide_characters():
    rows = excerpt_of("梯度;\tx += 1\n", Place("m.py", 1, 5, 1, 11))
    assert rows == ["梯度;    x += 1", " " * 9 + "^^^^^^"]


def test_lines_are_counted_as_python_counts_them():
    rows = excerpt_of("a\x0c\r\nb\rx += 1\r\n", Place("m.py", 3))
    assert rows == ["x += 1", "^^^^^^"]


def test_a_statement_of_a_few_lines_is_shown_whole():
    rows = excerpt_of("x.add_(\n    y\n)\nz\n", Place("m.py", 1, 1, 3, 2))
    assert rows == ["x.add_(", "^^^^^^^", "    y", ")"]


def test_a_huge_line_is_clipped_around_the_span():
    source, underline = excerpt_of("a; " * 900 + "x += 1", Place("m.py", 1, 2701, 1, 2707))
    assert len(source) < 100
    assert source[underline.index("^") :] == "x += 1"


def test_a_place_with_no_source_keeps_its_label():
    assert excerpt_of("", Place("m.py", 7, label="written here")) == ["line 7: written here"]


def test_control_characters_are_spelt_out():
    noise = "\x1b[2J\x07\u202e\x9b"
    noisy = TRAIN.replace("= 0", f"= 0  # {noise}")
    fix = replace(UNSAFE, summary=noise, changes=(Change(noise, noisy, noisy + noise),))
    finding = replace(FINDING, message=noise, why=noise, fix=fix, backward=Place(noise, 1))
    fields = {"skipped": (Skipped(noise, noise),), "arguments": (noise,), "base": noise}
    text = render_text(report(finding, sources={"train.py": noisy}, **fields))
    assert text.replace("\n", "").isprintable()
    assert r"# \x1b[2J\x07\u202e\x9b" in text


def test_colour_adds_nothing_but_colour():
    coloured = render_text(report(FINDING, FIXED), colour=True)
    assert "\x1b[1;31m" in coloured
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == render_text(report(FINDING, FIXED))


def test_json_keeps_the_contract():
    document = json.loads(render_json(report(FIXED, skipped=(Skipped("old.py", "bad"),))))
    (finding,) = document["findings"]
    assert document["version"] == 1
    assert document["skipped"] == [{"path": "old.py", "reason": "bad"}]
    own = {"rule": "indexed-write", "path": "train.py", "line": 3, "column": 5, "fingerprint": "f1"}
    assert own.items() <= finding.items()
    assert finding["saved"]["via"] == [{"path": "train.py", "line": 2}]
    assert (finding["written"]["line"], finding["backward"]["line"]) == (3, 6)
    assert (finding["fix"]["safety"], finding["fix"]["summary"]) == ("safe", SAFE.summary)
    assert "\n+    h = h.clone()\n" in finding["fix"]["diff"]


def test_json_has_null_for_what_is_missing():
    bare = replace(FINDING, saved=None, written=None, backward=None, fix=None)
    (finding,) = json.loads(render_json(report(bare)))["findings"]
    assert [finding[key] for key in ("saved", "written", "backward", "fix")] == [None] * 4
