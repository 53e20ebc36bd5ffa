"""Runs a program under real torch, and compares each claim of the analysis with what happens."""

import ast
import re
import sys
import warnings
from typing import NamedTuple

import torch
from questions import Questions

SIMPLE = (ast.Assign, ast.AugAssign, ast.Expr)
CHANGED_BY = {
    "tensors": {"VALUE", "MODE", "UNKNOWN"},
    "fields": {"FIELD", "UNKNOWN"},
    "generator": {"RANDOM", "UNKNOWN"},
}
"""For each part of the state, the subjects of which a write admits a change to it."""


class Claim(NamedTuple):
    """A question about a line that has run, with the analysis's answer and the run's."""

    kind: str
    line: str
    is_claimed: bool
    is_true: bool


def run(lines, **names):
    """What the program prints, or None if it raises."""
    printed = []
    scope = {"__name__": "main", "print": lambda each: printed.append(_plain(each)), **names}
    with torch.no_grad(), torch.random.fork_rng([]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(0)
        try:
            exec("\n".join(lines), scope)
        except (RuntimeError, TypeError, IndexError):  # Dtypes may clash, and memory may overlap.
            return None
    return printed


def _plain(value):
    if isinstance(value, torch.Tensor):
        return repr(value.tolist())  # As text, one NaN equals another.
    return [_plain(each) for each in (value.values() if isinstance(value, dict) else value)]


def _with_line(lines, number, text):
    indent = re.match(" *", lines[number - 1])[0]
    return [*lines[: number - 1], indent + text, *lines[number:]]


class _State:
    """The tensors, containers and objects that a frame can reach, as they are now."""

    def __init__(self, frame):
        self.tensors, self.holders = [], []
        pending, seen = [*frame.f_locals.values(), *frame.f_globals.values()], set()
        for each in pending:
            if id(each) not in seen and each is not frame.f_builtins:
                seen.add(id(each))
                if isinstance(each, torch.Tensor):
                    self.tensors.append((each, _plain(each)))
                elif members := _members(each):
                    self.holders.append((each, members))
                    pending += members
        self.generator = torch.get_rng_state()

    def kept(self):
        return {
            "tensors": all(_plain(each) == old for each, old in self.tensors),
            "fields": all(
                list(map(id, _members(each))) == list(map(id, old)) for each, old in self.holders
            ),
            "generator": torch.equal(self.generator, torch.get_rng_state()),
        }


def _members(value):
    if isinstance(value, list | tuple | dict):
        return [None, *(value.values() if isinstance(value, dict) else value)]
    if type(value).__module__ == "main":
        return [each for name, each in vars(value).items() if name[0] != "_"]
    if isinstance(value, torch.nn.Module):
        return [*value._parameters.values(), *value._buffers.values(), *value._modules.values()]
    return []


def _observed(asked, statements):
    """For each line that runs to its end, whether it always kept the state, and the dtype."""
    found, states, lines = {}, {}, asked.lines

    def before(number):
        states[number] = _State(sys._getframe(1))

    def after(number):
        for kind, is_kept in states[number].kept().items():
            found[kind, number] = found.get((kind, number), True) and is_kept

    def operand(number, target, value):
        is_kept = torch.result_type(target, value) == target.dtype
        if torch.can_cast(value.dtype, target.dtype):  # If not, the write raises.
            found["dtype", number] = found.get(("dtype", number), True) and is_kept
        return value

    for number, node in statements.items():
        text = ast.unparse(node)
        if _is_tensor_write(node) and not isinstance(node.value, ast.Constant):
            target, _, value = text.partition(" += ")
            text = f"{target} += _operand({number}, {target}, {value})"
        lines = _with_line(lines, number, f"_before({number}); {text}; _after({number})")
    run(lines, _before=before, _after=after, _operand=operand)
    return found


def _is_tensor_write(node):
    return (
        isinstance(node, ast.AugAssign)
        and not isinstance(node.target, ast.Attribute)
        and not isinstance(node.value, ast.List | ast.Dict)
    )


def _out_of_place(node):
    """The statement with a new tensor in place of its write, if the dtype cannot change by that."""
    match node:
        case ast.AugAssign(target, operator, ast.Constant() as number) if _is_tensor_write(node):
            return f"{ast.unparse(target)} = {ast.unparse(ast.BinOp(target, operator, number))}"
        case ast.Assign(value=ast.Call(ast.Attribute(attr="add_"))):
            return "add(".join(ast.unparse(node).rsplit("add_(", 1))
    return None


def claims(code):
    """All that can be asked about the lines that run. The first line holds the imports."""
    asked = Questions(code)
    statements = {n: s for n, s in asked.statements.items() if n > 1 and isinstance(s, SIMPLE)}
    statements = {n: s for n, s in statements.items() if "super()" not in asked.lines[n - 1]}
    observed, printed = _observed(asked, statements), run(asked.lines)
    for number, node in sorted(statements.items()):
        line = asked.lines[number - 1].strip()
        if ("dtype", number) in observed:
            yield Claim("dtype", line, not asked.may_be_wider(number), observed["dtype", number])
        if ("tensors", number) not in observed:
            continue
        writes = asked.writes(number)
        for kind, subjects in CHANGED_BY.items():
            yield Claim(kind, line, not writes & subjects, observed[kind, number])
        if printed is None:
            continue
        if respelt := _out_of_place(node):
            is_same = run(_with_line(asked.lines, number, respelt)) == printed
            yield Claim("holder", line, not asked.holders(number), is_same)
        elif re.search(r"nn\.\w+\([^()]*inplace=True", line):
            is_same = (
                run(_with_line(asked.lines, number, line.replace("=True", "=False"))) == printed
            )
            yield Claim("layer input", line, not asked.input_holders(number), is_same)
