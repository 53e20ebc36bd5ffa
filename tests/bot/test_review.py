"""`--review`, with GitHub's rules for where a comment may stand."""

import pytest

from .fake_github import Answer
from .programs import REPAIRED, SAFE, UNSAFE


@pytest.fixture
def propose(github, clone):
    def push(files):
        clone.push(files, "feature")
        clone.git("push", "origin", "HEAD:refs/pull/1/head")
        if not github.pulls:
            github.add_pull("feature")

    return push


def test_suggestion_is_made_once(github, clone, bot, propose):
    clone.push({"train.py": REPAIRED, "old.py": SAFE})
    propose({"train.py": SAFE})
    assert "Would comment on train.py:8" in bot("--review", "1", "--dry-run").output
    assert not github.writes
    bot("--review", "1")
    propose({"train.py": f"# A model.\n{SAFE}"})
    assert "Nothing to add" in bot("--review", "1").output
    ((comment,),) = [review["comments"] for review in github.reviews]
    assert (comment["path"], comment["line"]) == ("train.py", 8)
    assert comment["body"].endswith("```suggestion\n    out = out + 1\n```")


def test_moved_and_edited_bug_is_not_new(github, clone, bot, propose):
    clone.push({"train.py": SAFE})
    propose({"train.py": None, "fit.py": "# A model.\n" + SAFE.replace("+= 1", "+= 2")})
    assert "introduces 0 bugs" in bot("--review", "1").output
    assert not github.reviews


def test_bug_outside_the_diff_goes_in_the_body(github, clone, bot, propose):
    train = SAFE.replace("torch.relu", "act").replace("import nn", "import nn\nfrom ops import act")
    clone.push({"train.py": train, "ops.py": "import torch\nact = torch.neg\n"})
    propose({"ops.py": "import torch\nact = torch.relu\n"})
    bot("--review", "1")
    (review,) = github.reviews
    assert not review["comments"] and "+    out = out + 1" in review["body"]


def test_refused_lines_fall_back_to_the_body(github, clone, bot, propose):
    clone.push({"train.py": REPAIRED})
    propose({"train.py": SAFE})
    github.once("POST", "/reviews", Answer(422, {"errors": "Line could not be resolved"}))
    bot("--review", "1")
    (review,) = github.reviews
    assert not review["comments"] and "augmented-assign" in review["body"]


def test_unsafe_fix_is_a_suggestion_only_on_request(github, clone, bot, propose):
    clone.push({"README": "Read me."})
    propose({"rnn.py": UNSAFE})
    bot("--review", "1")
    assert "```diff" in github.reviews.pop()["comments"][0]["body"]
    bot("--review", "1", "--unsafe-fixes")
    (comment,) = github.reviews[0]["comments"]
    lines = UNSAFE.splitlines()
    suggested = comment["body"].partition("```suggestion\n")[2].removesuffix("\n```")
    lines[comment.get("start_line", comment["line"]) - 1 : comment["line"]] = [suggested]
    assert "\n".join(lines) == UNSAFE + "    hidden = hidden.detach()"


def test_lost_answer_does_not_double_the_review(github, clone, bot, propose):
    clone.push({"train.py": REPAIRED})
    propose({"train.py": SAFE})
    github.once("POST", "/reviews", lambda serve: serve() and Answer(502))
    bot("--review", "1")
    assert len(github.reviews) == 1
