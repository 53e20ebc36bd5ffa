"""The built-in repairs, given only the lines that a run or a log names. Nothing is run."""

import textwrap

import pytest

from autofix.index.project import Project
from autofix.model.hazards import Hazard, HazardKind, WriteKind
from autofix.rewrite.edits import apply_edits
from autofix.runtime.claims import claimed, write_kind_at
from autofix.runtime.locator import Locator
from autofix.runtime.recording import RecordedFrame
from autofix.runtime.retention import retention_of
from autofix.runtime.stack_evidence import context_of


def repaired(text, kind=HazardKind.OVERWRITTEN, **fields):
    """The lines of the program under each candidate. Comments mark the hazard's places."""
    text = textwrap.dedent(text)
    locator = Locator(Project({"main.py": text}))

    def stack(mark):
        lines = [n for n, line in enumerate(text.splitlines(), 1) if line.endswith(f"# {mark}")]
        frames = tuple(RecordedFrame("main.py", line) for line in lines)
        return locator.stack(frames, is_write=mark == "written")

    saved, written, backward = map(stack, ("saved", "written", "backward"))
    retention = retention_of(locator, saved, backward) if kind is HazardKind.OUTLIVED else None
    fields.setdefault("write", write_kind_at(locator, written))
    blame, retainer = (retention.place, retention.retainer) if retention else (written[-1], None)
    hazard = Hazard(kind, blame, saved, written, backward, retainer=retainer, **fields)
    (claim,) = claimed(hazard, retention)
    candidates = claim.rule.repairs(context_of(locator, claim))
    edited = (apply_edits(locator.project, each.edits) for each in candidates if each.edits)
    return [
        [line.partition("#")[0].strip() for line in each.edits["main.py"].lines if line.strip()]
        for each in edited
    ]


def test_a_write_to_an_attribute_is_never_sent_to_a_copy_that_nothing_holds():
    program = """
        y = f(x, self.table)  # saved
        self.table[0].add_(1)  # written
    """
    assert repaired(program) == [
        ["y = f(x, self.table.clone())", "self.table[0].add_(1)"],
        ["y = f(x.clone(), self.table)", "self.table[0].add_(1)"],
        ["y = f(x, self.table)", "self.table = self.table.clone()", "self.table[0].add_(1)"],
    ]


def test_a_saved_result_is_cloned_where_it_is_made():
    program = """
        y = squash(x)  # saved
        y[0] = 1  # written
    """
    assert ["y = squash(x).clone()", "y[0] = 1"] in repaired(program, saved_result=True)


def test_an_update_moves_with_its_scaler():
    program = """
        first.zero_grad()
        one.backward()
        scaler.step(first)  # written
        second.zero_grad()
        two.backward()  # backward
        scaler.step(second)
        scaler.update()
        env.step(action)
    """
    lines = repaired(program, write=WriteKind.STEP, on_weights=True)[0]
    assert lines[:4] == [
        "second.zero_grad()",
        "two.backward()",
        "scaler.step(second)",
        "scaler.update()",
    ]
    assert lines[-1] == "env.step(action)"


@pytest.mark.parametrize(
    ("start", "cut"),
    [("zeros()", "h = h.detach()"), ("a, b", "h = tuple(part.detach() for part in h)")],
)
def test_a_state_is_detached_after_the_update_in_its_likeliest_form(start, cut):
    program = f"""
        h = {start}
        for x in batches:
            y, h = cell(x, h)  # saved
            y.backward()  # backward
            optimizer.step()
    """
    assert repaired(program, HazardKind.OUTLIVED)[0][-2:] == ["optimizer.step()", cut]


def test_only_the_computed_member_of_a_stored_tuple_is_detached():
    program = """
        for x in batches:
            action = actor(x)  # saved
            memory.append((x, action))
            loss().backward()  # backward
    """
    assert "memory.append((x, action.detach()))" in repaired(program, HazardKind.OUTLIVED)[0]


def test_a_tensor_is_detached_before_it_moves_to_the_cpu():
    assert repaired("y.cpu().numpy()  # written", HazardKind.TO_NUMPY) == [
        ["y.detach().cpu().numpy()"]
    ]
