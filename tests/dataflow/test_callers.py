"""Who calls a function. A comment marks each call."""

import pytest
from questions import Questions

CALLERS = {
    "two calls": (
        """
        def f():  # here
            pass
        f()  # first
        f()  # second
        """,
        {"first", "second"},
    ),
    "no call": (
        """
        def f():  # here
            pass
        """,
        {"unseen"},
    ),
    "through a dictionary": (
        """
        def f():  # here
            pass
        table = {"f": f}
        table["f"]()  # item
        """,
        {"item"},
    ),
    "as a callback": (
        """
        def f():  # here
            pass
        def run(g):
            g()  # callback
        run(f)
        """,
        {"callback"},
    ),
    "handed to another package": (
        """
        import other
        def f():  # here
            pass
        f()  # own
        other.register(f)
        """,
        {"own", "unseen"},
    ),
    "a method, and not its namesake": (
        """
        class A:
            def f(self):  # here
                pass
        class B:
            def f(self):
                pass
        A().f()  # own
        B().f()  # other
        """,
        {"own"},
    ),
    "an override": (
        """
        class A:
            def run(self):
                self.f()  # base
        class B(A):
            def f(self):  # here
                pass
        B().run()
        """,
        {"base"},
    ),
    "a constructor": (
        """
        class A:
            def __init__(self):  # here
                pass
        class B(A):
            def __init__(self):
                super().__init__()  # super
        A()  # direct
        B()
        """,
        {"super", "direct"},
    ),
    "forward": (
        """
        class A(nn.Module):
            def forward(self, x):  # here
                return x
        net = A()
        net(1)  # instance
        """,
        {"instance"},
    ),
    "forward in a Sequential": (
        """
        class A(nn.Module):
            def forward(self, x):  # here
                return x
        net = A()
        net(1)  # instance
        nn.Sequential(net)(1)
        """,
        {"instance", "unseen"},
    ),
    "a hook of a framework": (
        """
        import lightning
        class A(lightning.LightningModule):
            def training_step(self):  # here
                pass
        A().training_step()  # own
        """,
        {"own", "unseen"},
    ),
}


@pytest.mark.parametrize(("code", "expected"), CALLERS.values(), ids=CALLERS)
def test_the_callers_of_a_function(code, expected):
    assert Questions(code).callers() == expected
