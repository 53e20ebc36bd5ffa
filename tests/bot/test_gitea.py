"""The whole life cycle against a real Gitea. It is one test, so that one server is enough."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pytest

from .gitea_server import GiteaServer, eventually, running_gitea
from .people import Clone, autofix
from .programs import BOTH, REPAIRED, SAFE

REPOSITORY = "/repos/lab/models"


class Story:
    def __init__(self, gitea: GiteaServer, folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
        self.gitea, self.monkeypatch = gitea, monkeypatch
        gitea.call("POST", "/user/repos", name="models", default_branch="main")
        gitea.add_user("visitor")
        self.tokens = {
            "lab": gitea.token("lab", "write:repository"),
            "visitor": gitea.token("visitor", "write:repository", "read:user"),
        }
        self.clone = Clone(folder / "clone", gitea.url_with_password("lab/models"))

    def bot(self, *options: str, user: str = "lab", status: int = 0) -> str:
        """The forge and the repository are left to be inferred from the remote."""
        self.monkeypatch.setenv("AUTOFIX_TOKEN", self.tokens[user])
        result = autofix("bot", str(self.clone.folder), *options)
        assert result.status == status, result.output
        assert self.tokens[user] not in result.output
        return result.output

    def pull(self, number: int) -> dict[str, Any]:
        return self.gitea.call("GET", f"{REPOSITORY}/pulls/{number}")

    def branch(self, number: int) -> str:
        return self.pull(number)["head"]["label"]

    def opens(self) -> None:
        self.clone.push({"a.py": SAFE, "b.py": SAFE, "c.py": BOTH})
        eventually(lambda: not self.gitea.call("GET", REPOSITORY)["empty"])
        assert self.bot("--unsafe-fixes").count("Opened") == 4
        draft = self.pull(4)
        assert draft["draft"] and draft["base"]["ref"] == self.branch(3)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            exec(SAFE, {})
        exec(self.clone.show(self.branch(1), "a.py"), {})
        exec(self.clone.show(self.branch(4), "c.py"), {})

    def repeats(self) -> None:
        tips = self.clone.tips()
        assert self.bot("--unsafe-fixes").count("Up to date") == 4
        assert self.clone.tips() == tips

    def base_moves_and_people_act(self) -> None:
        self.clone.push({"notes.txt": "mine"}, self.branch(2))
        self.gitea.call("PATCH", f"{REPOSITORY}/pulls/4", state="closed")
        self.gitea.call("DELETE", f"{REPOSITORY}/branches/{self.branch(4)}")
        moved = SAFE.replace("randn(4, 3)", "randn(8, 3)")
        self.clone.push({"a.py": moved, "b.py": moved})
        before = self.clone.tips()
        output = self.bot("--unsafe-fixes")
        assert "pulls/2 alone: someone has committed" in output and "Opened" not in output
        after = self.clone.tips()
        assert {name for name in after if after[name] != before[name]} == {self.branch(1)}
        assert self.clone.show(self.branch(1), "a.py") == moved.replace("+= 1", "= out + 1")

    def bug_goes(self) -> None:
        self.clone.push({"a.py": REPAIRED})
        assert "Closed" in self.bot()
        assert [self.pull(number)["state"] for number in (1, 2, 3)] == ["closed", "open", "open"]
        assert self.branch(1) not in self.clone.tips()

    def forks(self) -> None:
        self.clone.push({"d.py": SAFE})
        assert "or use --fork" in self.bot(user="visitor", status=2)
        tips = self.clone.tips()
        assert self.bot("--fork", user="visitor").count("Opened") == 1
        assert self.pull(5)["head"]["repo"]["full_name"] == "visitor/models"
        assert "Up to date" in self.bot("--fork", user="visitor")
        assert self.clone.tips() == tips

    def reviews(self) -> None:
        self.clone.push({"e.py": SAFE}, "feature")
        eventually(lambda: self.gitea.call("GET", f"{REPOSITORY}/branches/feature"))
        self.gitea.call("POST", f"{REPOSITORY}/pulls", head="feature", base="main", title="Add e")
        assert "1 new bug" in self.bot("--review", "6")
        assert "Nothing to add" in self.bot("--review", "6")
        (review,) = self.gitea.call("GET", f"{REPOSITORY}/pulls/6/reviews")
        (comment,) = self.gitea.call("GET", f"{REPOSITORY}/pulls/6/reviews/{review['id']}/comments")
        assert (comment["path"], comment["position"]) == ("e.py", 8)
        assert "```suggestion\n    out = out + 1\n```" in comment["body"]


def test_life_cycle(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    with running_gitea() as gitea:
        story = Story(gitea, tmp_path, monkeypatch)
        story.opens()
        story.repeats()
        story.base_moves_and_people_act()
        story.bug_goes()
        story.forks()
        story.reviews()
