"""A function that starts a graph and hands it to numpy fails, whoever calls it."""

import pytest

from autofix.engine.fixpoint import Options, repair

CHAIN = """\
import numpy as np
import torch

def chain(step):
    start = torch.zeros(3, requires_grad=True)
    points = [start + step, start + 2 * step]
    return np.stack(points)
"""
DETACHED = CHAIN.replace("    return", "    points = [p.detach() for p in points]\n    return")
WEIGHT = CHAIN.replace("torch.zeros(3,", "torch.nn.Parameter(torch.zeros(3),")


def rules(text):
    findings = repair({"a.py": text}, ["a.py"], Options(seeks_fixes=False)).findings
    return [each.rule for each in findings]


def test_a_function_of_numpy_is_given_the_callers_own_graph():
    assert rules(CHAIN) == ["tensor-to-numpy"]
    with pytest.raises(RuntimeError, match="Can't call numpy"):
        exec(f"{CHAIN}chain(1)", {})


def test_detached_points_convert():
    assert rules(DETACHED) == []
    exec(f"{DETACHED}chain(1)", {})


def test_a_caller_without_gradients_overrules():
    text = f"{CHAIN}with torch.no_grad():\n    chain(1)\n"
    assert rules(text) == []
    exec(text, {})


def test_a_weight_does_not_show_that_gradients_are_on():
    assert rules(WEIGHT.replace("np.stack(points)", "points[0].numpy()")) == []
