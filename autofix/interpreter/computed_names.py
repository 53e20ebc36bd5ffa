"""Picking a global by a name that is made from an option, as `args.model + "Trainer"` is."""

from __future__ import annotations

from autofix.domain.values import Value
from autofix.interpreter.branches import Branch, declaration_key, setting_key
from autofix.interpreter.conditions import choose_candidate
from autofix.interpreter.machine import Machine
from autofix.interpreter.texts import likely_value


def choose_global(m: Machine, key: Value, names: list[str]) -> str:
    """Pick the global that a computed key means, from among the names.

    Where a value of the option yields one of them, a plan sets the option itself. All else that the
    option picks, such as the trainer's model, then fits the name.
    """
    reachable = _offer_spellings(m, key, names)
    if reachable and (text := likely_value(m, key)) in names:
        return str(text)
    others = [each for each in names if each not in reachable]
    return choose_candidate(m, key, {each: each for each in others}) if others else names[0]


def _offer_spellings(m: Machine, key: Value, names: list[str]) -> list[str]:
    """The names that differ from the key only where it has the option's value."""
    text, setting = likely_value(m, key), getattr(key, "setting", None)
    if not (setting and setting.value and isinstance(setting.value, str) and isinstance(text, str)):
        return []
    option = declaration_key(setting)
    before, value, after = text.partition(m.chooser.planned_setting(option) or setting.value)
    if not (value and (before or after)):
        return []
    words = {each: each.removeprefix(before).removesuffix(after) for each in names}
    reachable = [name for name, word in words.items() if word and name == before + word + after]
    for name in reachable:
        branch = Branch(name == text, {m.frame.definition: m.frame.source}, candidate=name)
        m.chooser.branches.setdefault(setting_key(option, words[name]), branch)
    return reachable
