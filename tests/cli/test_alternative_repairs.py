"""A bug with two defensible repairs shows both, and the author can pick."""

from command_line import autofix, on_terminal, report, tree, write
from golden_support.cases import GOLDEN

PROGRAM = (GOLDEN.parent / "examples" / "actor_critic.py").read_bytes()


def test_the_report_and_the_json_give_the_other_repair(folder):
    write({"train.py": PROGRAM})
    (finding,) = report(".")["findings"]
    (other,) = finding["alternatives"]
    assert (finding["fix"]["safety"], other["safety"]) == ("safe", "unsafe")
    assert other["summary"] == "Compute `actor_loss` after the optimizer step."
    assert "+    actor_loss = " in other["diff"]
    assert report(".")["findings"] == [finding], "the cache lost it"
    said = autofix("--dry-run", ".").stderr.decode()
    assert f"= or (unsafe): {other['summary']}" in said
    assert "Choose between the fixes: autofix --interactive" in said


def test_the_other_repair_is_applied_when_it_is_picked(folder):
    write({"train.py": PROGRAM})
    shown = on_terminal(".", "--interactive", answers=[b"3\n", b"2\n"])
    assert b"fix [2] instead" in shown
    text = tree()["train.py"]
    assert text.index(b"critic_optimizer.step()") < text.index(b"actor_loss = ")
    assert report(".")["findings"] == []
