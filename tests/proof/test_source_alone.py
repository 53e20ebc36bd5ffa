"""For a bug that only a traced run shows, the source alone has to prove the edit."""

import pytest
from proving import PRELUDE, split

from autofix.index.project import Project
from autofix.model.hazards import Hazard, HazardKind
from autofix.model.locations import Location
from autofix.proof.arguments import first_doubt
from autofix.proof.prover import subject_from_source
from autofix.rewrite.edits import apply_edits

HAZARD = Hazard(HazardKind.OVERWRITTEN, Location("main.py", (1, 0, 1, 0), 1))


def doubt(edit):
    program, edits = split(f"{PRELUDE}def f(v):\n    h = torch.exp(v)\n{edit}\n    return h\n")
    project = Project({"main.py": program})
    found = first_doubt(subject_from_source(project, apply_edits(project, edits), HAZARD))
    return found and found.text


def test_a_clone_of_a_fresh_tensor_needs_no_run():
    assert doubt("    + h = h.clone()\n    h += 1") is None


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ("    + v = v.clone()\n    v += 1", "`v`"),
        ("    - h = h * v\n    + h = h * v.detach()", "caller may need"),
    ],
    ids=["a clone of an argument", "a detach"],
)
def test_what_depends_on_other_code_is_doubted(edit, cause):
    assert cause in doubt(edit)
