"""The fixpoint in both directions: reaching definitions and liveness."""

import pytest
from questions import Questions

DEFINITIONS = {
    "a parameter": (
        """
        def f(x):  # parameter
            x  # here
        """,
        {"parameter"},
    ),
    "through two loops": (
        """
        x = 1  # first
        while a:
            while b:
                x  # here
            x = 2  # outer
        """,
        {"first", "outer"},
    ),
    "killed in each round": (
        """
        x = 1
        while a:
            x = 2  # early
            x  # here
            x = 3
        """,
        {"early"},
    ),
    "an augmented assignment": (
        """
        x = 1
        x += 1  # augmented
        x  # here
        """,
        {"augmented"},
    ),
    "another variable": (
        """
        x = 1  # first
        y = 2
        x  # here
        """,
        {"first"},
    ),
    "code that cannot be reached": (
        """
        def f(x):
            return
            x  # here
        """,
        set(),
    ),
}
LIVE = {
    "read later": (
        """
        def f(a, b):
            pass
            1  # here
            return a
        """,
        {"a"},
    ),
    "set before it is read": (
        """
        def f(a, b):
            1  # here
            a = b
            return a
        """,
        {"b"},
    ),
    "set on one path only": (
        """
        def f(a, b):
            1  # here
            if b:
                a = 1
            return a
        """,
        {"a", "b"},
    ),
    "read in the next round": (
        """
        def f(a, b):
            while b:
                a + 1
                1  # here
        """,
        {"a", "b"},
    ),
    "read by a handler": (
        """
        def f(a, b):
            try:
                1  # here
                a = b()
            except:
                return a
        """,
        {"a", "b"},
    ),
    "only its shape is read": (
        """
        def f(a, b):
            1  # here
            return a.shape, a.size(0), b.sum()
        """,
        {"b"},
    ),
    "read by code that is not understood": (
        """
        def f(a, b):
            1  # here
            return locals()
        """,
        {"a", "b", "locals"},
    ),
}


@pytest.mark.parametrize(("code", "expected"), DEFINITIONS.values(), ids=DEFINITIONS)
def test_reaching_definitions(code, expected):
    assert Questions(code).reaching() == expected


@pytest.mark.parametrize(("code", "expected"), LIVE.values(), ids=LIVE)
def test_liveness(code, expected):
    assert Questions(code).live() == expected
