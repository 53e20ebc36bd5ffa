"""The graph has each path that Python can take, as the stores that reach a load show."""

import argparse
import ast
import contextlib
import dataclasses
from asyncio import base_events
from pathlib import Path

import pytest
from questions import Questions, ScopeNode, lower

import autofix
from autofix.syntax.source import Source

PATHS = {
    "a store replaces the one before": (
        """
        x = 1  # first
        x = 2  # second
        x  # here
        """,
        {"second"},
    ),
    "one arm": (
        """
        x = 1  # first
        if c:
            x = 2  # arm
        x  # here
        """,
        {"first", "arm"},
    ),
    "both arms": (
        """
        x = 1
        if c:
            x = 2  # then
        else:
            x = 3  # else
        x  # here
        """,
        {"then", "else"},
    ),
    "an arm that returns": (
        """
        def f(c):
            x = 1  # first
            if c:
                x = 2
                return
            x  # here
        """,
        {"first"},
    ),
    "an arm that raises": (
        """
        x = 1  # first
        if c:
            x = 2
            raise E
        x  # here
        """,
        {"first"},
    ),
    "the round before": (
        """
        x = 1  # first
        while c:
            x  # here
            x = 2  # loop
        """,
        {"first", "loop"},
    ),
    "a loop with no rounds": (
        """
        x = 1  # first
        for x in rows:  # loop
            pass
        x  # here
        """,
        {"first", "loop"},
    ),
    "an endless loop": (
        """
        x = 1
        while True:
            x = 2  # loop
            if c:
                break
            x = 3
        x  # here
        """,
        {"loop"},
    ),
    "break skips else": (
        """
        for _ in rows:
            x = 1  # loop
            break
        else:
            x = 2  # else
        x  # here
        """,
        {"loop", "else"},
    ),
    "continue": (
        """
        for _ in rows:
            x = 1  # early
            if c:
                continue
            x = 2  # late
        x  # here
        """,
        {"early", "late"},
    ),
    "a handler": (
        """
        x = 1  # first
        try:
            x = f()  # second
            x = g()  # third
            h()
        except E:
            x  # here
        """,
        {"first", "second", "third"},
    ),
    "the else of a try": (
        """
        x = 1
        try:
            x = f()  # body
        except E:
            x = 3
        else:
            x  # here
        """,
        {"body"},
    ),
    "finally after a return": (
        """
        def f():
            x = 1  # first
            try:
                x = g()  # body
                return
            finally:
                x  # here
        """,
        {"first", "body"},
    ),
    "break through finally": (
        """
        while True:
            try:
                break
            finally:
                x = 2  # final
        x  # here
        """,
        {"final"},
    ),
    "a manager may hide an exception": (
        """
        x = 1  # first
        with suppress(E):
            x = f()  # body
        x  # here
        """,
        {"first", "body"},
    ),
    "no_grad hides none": (
        """
        x = 1
        with torch.no_grad():
            x = f()  # body
        x  # here
        """,
        {"body"},
    ),
    "with binds": (
        """
        x = 1
        with open(p) as x:  # with
            x  # here
        """,
        {"with"},
    ),
    "match": (
        """
        x = 1  # first
        match v:
            case [x]:  # pattern
                pass
            case 2:
                x = 3  # body
        x  # here
        """,
        {"first", "pattern", "body"},
    ),
    "walrus": (
        """
        x = 1
        if (x := f()):  # walrus
            pass
        x  # here
        """,
        {"walrus"},
    ),
    "a walrus that may be skipped": (
        """
        x = 1  # first
        c and (x := f())  # walrus
        x  # here
        """,
        {"first", "walrus"},
    ),
    "a comprehension has its own variable": (
        """
        x = 1  # first
        [x for x in rows]
        x  # here
        """,
        {"first"},
    ),
    "a walrus leaves a comprehension": (
        """
        x = 1  # first
        [(x := e) for e in rows]  # walrus
        x  # here
        """,
        {"first", "walrus"},
    ),
    "unpacking": (
        """
        x = 1
        a, (b, *x) = rows  # star
        x  # here
        """,
        {"star"},
    ),
}


@pytest.mark.parametrize(("code", "expected"), PATHS.values(), ids=PATHS)
def test_the_stores_that_reach_a_load(code, expected):
    assert Questions(code).reaching() == expected


@pytest.mark.parametrize(
    ("statement", "opcodes"),
    [
        ("h += f(x)", "LOAD LOAD LOAD CALL AUGMENT STORE"),
        ("o.h += 1", "LOAD ATTRIBUTE CONSTANT AUGMENT SET_ATTRIBUTE"),
        ("o[0] += 1", "LOAD CONSTANT ITEM CONSTANT AUGMENT SET_ITEM"),
        ("a, b = b, a", "LOAD LOAD STORE STORE"),
        ("o.f(x)", "LOAD LOAD CALL"),
        ("locals()", "UNKNOWN LOAD UNKNOWN"),
    ],
)
def test_instructions_come_in_the_order_of_evaluation(statement, opcodes):
    found = Questions(f"\n{statement}  # here").instructions()
    assert [each.opcode.name for each in found] == opcodes.split()


@pytest.mark.parametrize("module", [autofix, argparse, ast, base_events, contextlib, dataclasses])
def test_every_function_of_real_code_lowers_to_a_whole_graph(module):
    file = Path(module.__file__)
    paths = sorted(file.parent.rglob("*.py")) if module is autofix else [file]
    for path in paths:
        source = Source(path.name, path.read_text(encoding="utf-8"))
        nodes = list(ast.walk(source.tree))
        procedures = [lower(source, each) for each in nodes if isinstance(each, ScopeNode)]
        for procedure in procedures:
            _assert_well_formed(procedure)
        lowered = {each.node for procedure in procedures for each in procedure.instructions}
        annotations = filter(None, (getattr(each, "annotation", None) for each in nodes))
        skipped = {each for annotation in annotations for each in ast.walk(annotation)}
        calls = (each for each in nodes if isinstance(each, ast.Call) and each not in skipped)
        assert [f"{path.name}:{each.lineno}" for each in calls if each not in lowered] == []


def _assert_well_formed(procedure):
    earlier = set()
    for each in procedure.instructions:
        assert all(operand in earlier and each in operand.users for operand in each.operands)
        earlier.add(each)
    assert earlier == {each for block in procedure.blocks for each in block.instructions}
    for block in procedure.blocks:
        for other in block.successors:
            assert procedure.blocks[other.number] is other
            assert block in other.predecessors
