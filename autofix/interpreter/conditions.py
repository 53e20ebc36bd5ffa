"""Truth and comparison. An unknown condition is decided once, as the run's plan says."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from autofix.domain.tensors import Tensor, Unknown
from autofix.domain.values import (
    FALSE,
    NO_HINT,
    TRUE,
    Class,
    Const,
    Dict,
    External,
    Instance,
    Kind,
    NonTensor,
    Seq,
    Test,
    Value,
    likely,
)
from autofix.index.options import exclusive_options
from autofix.index.sites import names_in
from autofix.interpreter.branches import (
    NO_SETTING,
    Branch,
    Reversal,
    branch_key,
    setting_key,
)
from autofix.interpreter.classes import member_of
from autofix.interpreter.configured import presence
from autofix.interpreter.machine import Machine
from autofix.interpreter.native import Builtin
from autofix.interpreter.registries import complete
from autofix.interpreter.state import Guess, SettingUse

_PLAIN_TYPES = ("bool", "dict", "float", "int", "list", "set", "str", "tuple")
_ORDERINGS: dict[type[ast.cmpop], tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Lt: ("lt", operator.lt),
    ast.LtE: ("le", operator.le),
    ast.Gt: ("gt", operator.gt),
    ast.GtE: ("ge", operator.ge),
}
_MIRRORED: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.Gt,
    ast.Gt: ast.Lt,
    ast.LtE: ast.GtE,
    ast.GtE: ast.LtE,
}
_IN_LAST_ROUND = {ast.Eq: True, ast.GtE: True, ast.NotEq: False, ast.Lt: False}
"""What each comparison of a counter with the last index gives in the last round."""


def boolean(value: bool) -> Const:
    return TRUE if value else FALSE


def negate(value: Value) -> Value:
    if isinstance(value, Test):
        return Test(value.subject, value.constant, negated=not value.negated)
    if isinstance(value, Const):
        return boolean(not value.value)
    return Test(value, NO_HINT, negated=True)


def truth(m: Machine, value: Value, default: bool | None = None, *, firm: bool = False) -> bool:
    """Decide whether a value is true.

    `default` is the likelier outcome. With `firm`, the other is not worth a run.
    """
    if isinstance(value, Const):
        return bool(value.value)
    if isinstance(value, Test):
        inner = None if default is None else default != value.negated
        if value.constant is NO_HINT:
            return truth(m, value.subject, inner, firm=firm) != value.negated
        return _equals(m, value.subject, value.constant, inner, firm) != value.negated
    if isinstance(value, Seq):
        return bool(value.items)
    if isinstance(value, Dict):
        return bool(value.entries)
    if isinstance(value, External):
        m.note_guess()
    if not isinstance(value, (NonTensor, Tensor)):
        return True
    term = value.term()
    if term in m.chooser.constants:
        return bool(m.chooser.constants[term])
    if isinstance(value, NonTensor) and value.above is not None and value.above >= 0:
        return True
    hint = _hint(value)
    return _decide(m, term, None if hint is NO_HINT else bool(hint), default, firm)


def _hint(value: Value) -> Any:
    """The value's hint if that is a boolean, None or a string.

    A number says little about a test.
    """
    hint = getattr(value, "hint", NO_HINT)
    return hint if hint is None or isinstance(hint, (bool, str)) else NO_HINT


def _equality(term: int, constant: Any) -> int:
    """The term of `x == constant`.

    Without its tag, some hash seeds would make it `x[constant]`'s.
    """
    return hash(("equals", term, repr(constant)))


def is_taken_for_given(m: Machine, value: Value) -> bool:
    """Whether the run decided against a default of None."""
    facts, term = m.chooser.facts, value.term()
    return _hint(value) is None and (facts.get(term) or not facts.get(_equality(term, None), True))


def _equals(m: Machine, subject: Value, wanted: Any, default: bool | None, firm: bool) -> bool:
    chooser, term = m.chooser, subject.term()
    if isinstance(wanted, str) and not m.frame.source.is_model:
        _offer_setting(m, term, wanted)
    if term in chooser.constants:
        _note_use(m, _equality(term, chooser.constants[term]))
        if chooser.reversals is not None and isinstance(wanted, str) and term in chooser.options:
            other = NO_SETTING if chooser.constants[term] == wanted else wanted
            chooser.reversals.append((setting_key(chooser.options[term], other), True))
        return bool(chooser.constants[term] == wanted)
    if wanted is None and chooser.reversals is not None and chooser.facts.get(term):
        _note_use(m, term)
    if wanted is None and (chooser.facts.get(term) or getattr(subject, "is_used", False)):
        return False
    if isinstance(wanted, bool):
        return truth(m, subject, None if default is None else default == wanted) == wanted
    if wanted == 1 and getattr(subject, "measure", None):
        default, firm = False, True  # Code for an axis of size one serves other tensors.
    hint = _hint(subject)
    likely = (False if wanted is None else None) if hint is NO_HINT else hint == wanted
    equal = _decide(m, _equality(term, wanted), likely, default, firm)
    if equal:
        chooser.constants[term] = wanted
    return equal


def _offer_setting(m: Machine, term: int, wanted: str) -> None:
    """Let a plan set an option to a string that it is compared with, however far down a chain."""
    chooser = m.chooser
    if term not in chooser.options:
        chooser.options[term] = branch_key(m.frame.source, m.node)
        if (planned := chooser.planned_setting(chooser.options[term])) is not None:
            chooser.constants[term] = planned
    if term in chooser.constants:
        for value in (NO_SETTING, wanted):
            key = setting_key(chooser.options[term], value)
            branch = chooser.branches.setdefault(key, Branch(chooser.constants[term] == value))
            branch.users[m.frame.definition] = m.frame.source


def note_round(m: Machine, counter: Value, stop: Value | None, *, is_last: bool) -> None:
    """Note whether a round of a cut loop is the last, so that tests of its counter agree."""
    m.chooser.is_last_round[counter] = is_last
    if stop is None:
        return
    facts, number = m.chooser.facts, m.operate("add", counter, Const(1))
    facts.setdefault(_order(ast.Lt, number, stop).term(), not is_last)
    is_constant = isinstance(number, Const)
    same = _equality(stop.term(), likely(number)) if is_constant else _same(number, stop).term()
    facts.setdefault(same, is_last)


def _test_for_last_round(
    m: Machine, kind: type[ast.cmpop], left: Value, right: Value
) -> bool | None:
    """The outcome of a test like `i < n - 1`, where an unknown `n` is taken for the length."""
    rounds = m.chooser.is_last_round
    if right in rounds:
        kind, left, right = _MIRRORED.get(kind, kind), right, left
    if left in rounds and kind in _IN_LAST_ROUND and right in m.chooser.last_indices:
        return rounds[left] == _IN_LAST_ROUND[kind]
    return None


def take_default(m: Machine, option: Value) -> None:
    """Pin an option that is acted on to its default, or to its planned value, for the whole run."""
    if isinstance(hint := _hint(option), str) and not m.frame.source.is_model:
        _offer_setting(m, option.term(), hint)
        m.chooser.constants.setdefault(option.term(), hint)


def choose_candidate(m: Machine, option: Value, candidates: dict[str, str]) -> str:
    """Pick one of the words with which an option selects a class or a function.

    `candidates` maps each word to the name of what it selects.
    """
    chooser, term = m.chooser, option.term()
    hint = _hint(option)
    for word, name in candidates.items():
        _offer_setting(m, term, word)
        if term not in chooser.constants:
            chooser.constants[term] = hint if hint in candidates else word
            _offer_setting(m, term, word)
        chooser.branches[setting_key(chooser.options[term], word)].candidate = name
    chosen = chooser.constants[term]
    return chosen if chosen in candidates else next(iter(candidates))


def _decide(m: Machine, term: int, hint: bool | None, default: bool | None, firm: bool) -> bool:
    chooser = m.chooser
    if term not in chooser.facts:
        key, source = branch_key(m.frame.source, m.node), m.frame.source
        if firm and default is not None:
            choice = default if chooser.reversals is None else chooser.planned_outcome(key, default)
        else:
            choice = chooser.planned_outcome(
                key, hint if hint is not None else default is not False
            )
            if not source.is_model:
                chooser.deciders[term] = chooser.branches.setdefault(key, Branch(choice))
            elif source.is_installed:
                m.packages.guesses.setdefault(key, Guess(choice, [])).frames.append(m.frame)
        chooser.facts[term] = choice
        if not source.is_model and (chooser.reversals is not None or not firm):
            chooser.keys[term] = key
    _note_use(m, term)
    return chooser.facts[term]


def _note_use(m: Machine, term: int) -> None:
    if m.chooser.reversals is not None and term in m.chooser.keys:
        m.chooser.reversals.append((m.chooser.keys[term], not m.chooser.facts[term]))
    if branch := m.chooser.deciders.get(term):
        m.chooser.latest = branch
        branch.users[m.frame.definition] = m.frame.source


def test(m: Machine, node: ast.expr, default: bool | None = None, *, firm: bool = False) -> bool:
    """Evaluate a condition, operand by operand."""
    if type(node) is ast.BoolOp:
        stop_at = isinstance(node.op, ast.Or)
        for operand in node.values:
            if test(m, operand, default, firm=firm) == stop_at:
                return stop_at
        return not stop_at
    if type(node) is ast.UnaryOp and isinstance(node.op, ast.Not):
        return not test(m, node.operand, None if default is None else not default, firm=firm)
    value = m.evaluate(node)
    m.node = node
    m.log.conditions.add(node)
    if type(node) is ast.Attribute and type(value) is NonTensor:
        source = m.frame.source
        if group := exclusive_options(source, source.tree).get(node.attr):
            return _equals(m, NonTensor(hash((source.path, group))), node.attr, default, firm)
    outcome = truth(m, value, default, firm=firm)
    if isinstance(value, NonTensor):
        _note_test(m, node, value, outcome)
    return outcome


def _note_test(m: Machine, node: ast.expr, value: Value, outcome: bool) -> None:
    wanted = NO_HINT
    while isinstance(value, Test) and wanted is NO_HINT:
        wanted, outcome = value.constant, outcome != value.negated
        value = value.subject
    if isinstance(value, NonTensor) and value.setting:
        expected = bool(value.hint) if wanted is NO_HINT else value.hint == wanted
        m.log.settings.append(SettingUse(value.setting, node, outcome != expected))


def note_setting(m: Machine, option: Value, subject: object) -> None:
    """The option, if the project configures it, has decided something about the subject."""
    if isinstance(option, NonTensor) and option.setting:
        is_overridden = m.chooser.constants.get(option.identity, option.hint) != option.hint
        m.log.settings.append(SettingUse(option.setting, subject, is_overridden))


def note_pick(m: Machine, name: Value, found: Value) -> Value:
    if isinstance(found, (Class, Instance)):
        note_setting(m, name, found)
    return found


def choose_arm(
    m: Machine, node: ast.expr, default: bool | None = None, *, firm: bool = False
) -> bool:
    """The test of an `if`, as a statement or as an expression."""
    chooser = m.chooser
    reversals: list[Reversal] = []
    outer, chooser.reversals = chooser.reversals, reversals
    outcome = test(m, node, default, firm=firm)
    chooser.reversals = outer
    if outer is not None:
        outer += reversals
    m.log.tests.setdefault((node, outcome), reversals)
    if not outcome and (node, True) in m.log.tests:
        source = m.frame.source
        if ".detach" in names_in(source, source.parents[node]):
            m.nesting.skipped_detach = m.time
    return outcome


def compare(m: Machine, op: ast.cmpop, left: Value, right: Value) -> Value:
    kind = type(op)
    if kind not in (ast.Is, ast.IsNot):
        for each in (left, right):
            if type(each) is NonTensor:
                m.chooser.compared.add(each.identity)
        if (outcome := _test_for_last_round(m, kind, left, right)) is not None:
            return boolean(outcome)
    if kind in (ast.In, ast.NotIn):
        result = _contains(m, right, left)
    elif kind in (ast.Is, ast.IsNot):
        result = _same(left, right)
    elif getattr(left, "is_tensor", False) or getattr(right, "is_tensor", False):
        name = _ORDERINGS[kind][0] if kind in _ORDERINGS else "eq" if kind is ast.Eq else "ne"
        return m.library.operate(m, name, [left, right])
    elif kind in _ORDERINGS:
        for each in (left, right):
            if isinstance(each, Unknown):
                each.is_computed = True  # modules have no order
        return _order(kind, left, right)
    else:
        result = _same(left, right)
    return negate(result) if kind in (ast.NotIn, ast.IsNot, ast.NotEq) else result


def _same(left: Value, right: Value) -> Value:
    if isinstance(left, Const):
        left, right = right, left
    if isinstance(right, Const):
        if isinstance(left, Const):
            return boolean(left.value == right.value)
        if isinstance(left, NonTensor) and left.above is not None and _at_most(right, left.above):
            return FALSE
        if isinstance(left, NonTensor) and right.value is None and left.kind is not Kind.OTHER:
            return FALSE
        if isinstance(left, External) and right.value is not None:
            return Test(NonTensor(left.term()), right.value, negated=False)
        if isinstance(left, NonTensor) or (isinstance(left, Unknown) and not left.is_tensor):
            return Test(left, right.value, negated=False)
        return FALSE
    if left is right:
        return TRUE
    if isinstance(left, (Seq, Dict)) and isinstance(right, (Seq, Dict)):
        sizes = [
            len(each.items if isinstance(each, Seq) else each.entries) for each in (left, right)
        ]
        if not all(sizes):
            return boolean(not any(sizes))
    if type(left) is type(right) and isinstance(left, (Instance, Class)):
        return FALSE
    if left.term() == right.term() and not isinstance(left, Tensor):
        return TRUE
    if (_is_package(left) and _is_package(right)) or _are_other_types(left, right):
        return FALSE
    return NonTensor(hash(("same", left.term() + right.term())))


def _is_package(value: Value) -> bool:
    """Whether the value is a top-level package.

    Only such names surely differ: `torch.float` and `torch.float32` are one thing.
    """
    return isinstance(value, External) and "." not in value.name


def _are_other_types(*two: Value) -> bool:
    """Whether both operands are known types, one of them plain, as in `type(x) is list`."""
    is_plain = any(isinstance(each, Builtin) and each.name in _PLAIN_TYPES for each in two)
    return is_plain and all(
        isinstance(each, (Builtin, Class)) or getattr(each, "name", "") == "torch.Tensor"
        for each in two
    )


def _at_most(value: Const, limit: int) -> bool:
    return isinstance(value.value, int) and value.value <= limit


def _order(kind: type[ast.cmpop], left: Value, right: Value) -> Value:
    if isinstance(left, Const) and isinstance(right, Const):
        try:
            return boolean(_ORDERINGS[kind][1](left.value, right.value))
        except TypeError:
            pass
    if kind in (ast.GtE, ast.LtE):
        return negate(_order(ast.Lt if kind is ast.GtE else ast.Gt, left, right))
    if (
        isinstance(left, NonTensor)
        and left.above is not None
        and isinstance(right, Const)
        and _at_most(right, left.above + (kind is ast.Lt))
    ):
        return boolean(kind is ast.Gt)
    smaller, larger = (left, right) if kind is ast.Lt else (right, left)
    result = NonTensor(hash(("less", smaller.term(), larger.term())))
    for option, bound in ((left, right), (right, left)):
        if isinstance(option, NonTensor) and option.setting and isinstance(bound, Const):
            with suppress(TypeError):
                result.hint, result.setting = likely(smaller) < likely(larger), option.setting
    return result


def _chosen_word(m: Machine, option: Value, words: list[str]) -> str:
    """The likeliest of the words, for an option that is taken to be one of them."""
    if not m.frame.source.is_model:
        _offer_setting(m, option.term(), words[0])
    known = m.chooser.constants.get(option.term(), _hint(option))
    return known if known in words else words[0]


def _contains(m: Machine, container: Value, member: Value) -> Value:
    if isinstance(container, Const) and isinstance(member, Const):
        both_text = isinstance(container.value, str) and isinstance(member.value, str)
        return boolean(both_text and member.value in container.value)
    if isinstance(container, Instance) and isinstance(container.state, Dict):
        container = container.state
    if isinstance(container, Instance) and member_of(m, container.cls, "__contains__"):
        return m.invoke(container, "__contains__", member)
    if isinstance(container, Dict):
        if container.loaded is not None and isinstance(member, Const):
            return presence(container, member)
        complete(m, container, member)
    if isinstance(container, (Dict, Seq)):
        keys = m.collect(container).items
        words = [key.value for key in keys if isinstance(key, Const) and isinstance(key.value, str)]
        if (
            isinstance(member, (NonTensor, Unknown))
            and container.exact
            and 0 < len(words) == len(keys)
        ):
            hint = _hint(member)
            if hint is NO_HINT or hint in words:
                return Test(member, _chosen_word(m, member, words), negated=False)
        known = m.chooser.constants.get(member.term(), NO_HINT)
        member = member if known is NO_HINT else Const(known)
        if any(key.term() == member.term() for key in keys):
            return TRUE
        is_certain = all(isinstance(each, (Const, Instance)) for each in [member, *keys])
        if container.exact and (is_certain or not keys):
            return FALSE
    return NonTensor(hash(("in", member.term(), container.term())))
