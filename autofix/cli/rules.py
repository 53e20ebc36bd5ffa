"""`autofix rules [RULE]`."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from typing import Annotated

import typer

from autofix.cli.status import Status
from autofix.cli.streams import print_error, wants_colour, write_text
from autofix.report.style import Style, Tone
from autofix.rule import load_rules
from autofix.workspace.errors import did_you_mean


def register(app: typer.Typer) -> None:
    app.command("rules")(rules_command)


def rules_command(
    name: Annotated[str | None, typer.Argument(metavar="RULE", help="A rule to explain.")] = None,
) -> None:
    """List the rules, or explain one."""
    raise typer.Exit(list_rules() if name is None else explain_rule(name))


def list_rules() -> Status:
    rules = load_rules()
    style = Style(wants_colour(sys.stdout))
    column = max((len(rule.name) for rule in rules), default=0)
    rows = [f"{style.paint(r.name.ljust(column), Tone.STRONG)}  {r.summary}\n" for r in rules]
    write_text(sys.stdout, "".join(rows))
    return Status.SUCCESS


def explain_rule(name: str) -> Status:
    pages = {rule.name: rule.page for rule in load_rules()}
    if name not in pages:
        print_error(f"there is no rule `{name}`. {_hint(name, pages.keys())}")
        return Status.FAILURE
    if wants_colour(sys.stdout):
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(pages[name]))
    else:
        write_text(sys.stdout, pages[name].strip() + "\n")
    return Status.SUCCESS


def _hint(name: str, known: Collection[str]) -> str:
    if question := did_you_mean(name, known):
        return question
    if os.path.isdir("rules"):
        return "`autofix rules` lists them. To check the folder of that name, write ./rules"
    return "`autofix rules` lists them."
