"""The search's order of preference, with a checker whose answers are given."""

from types import SimpleNamespace

from autofix.engine.search import Attempt, FixTask, search
from autofix.index.project import Project
from autofix.model.equivalence import Equivalence
from autofix.model.hazards import Hazard, HazardKind
from autofix.model.locations import Location
from autofix.proof.verdicts import Judgement, Verdict
from autofix.repair.candidates import Candidate, RepairContext
from autofix.repair.evidence import Evidence
from autofix.rewrite.edits import Edit

PROJECT = Project({"a.py": ""})
HAZARD = Hazard(HazardKind.OVERWRITTEN, Location("a.py", (1, 0, 1, 0), 1))


def chosen(*names):
    """The fix among candidates that are named after their verdicts, and those that were judged."""
    judged = []

    class Scripted(Attempt):
        project = PROJECT

        def quick_check(self, candidate):
            return Equivalence.SAME

        def judge(self, candidate):
            judged.append(candidate.summary)
            return Judgement(Verdict[candidate.summary.split()[0].upper()], Equivalence.SAME)

        def result(self):
            return "after"

        def ends_search(self, candidate):
            return candidate.summary.endswith("enough")

    candidates = [Candidate((Edit("a.py", 0, 0, name),), name, "") for name in names]
    rule = SimpleNamespace(repairs=lambda _: candidates)
    task = FixTask(rule, RepairContext(PROJECT, HAZARD, Evidence()), lambda _: Scripted())
    found = search("before", {"before": task}.get)
    return found and (found[0].summary, found[0].safety), judged


def test_the_first_proved_candidate_wins():
    fix, judged = chosen("unproved", "proved 1", "proved 2")
    assert (fix, judged) == (("proved 1", "safe"), ["unproved", "proved 1"])


def test_else_the_first_unproved_one_and_none_is_judged_twice():
    fix, judged = chosen("refuted", "unproved 1", "unproved 1", "unproved 2")
    assert (fix, judged) == (("unproved 1", "unsafe"), ["refuted", "unproved 1", "unproved 2"])


def test_a_refuted_candidate_is_never_offered():
    assert chosen("refuted")[0] is None


def test_a_checker_may_settle_early():
    assert chosen("unproved enough", "proved")[0] == ("unproved enough", "unsafe")
