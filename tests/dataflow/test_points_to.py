"""Which objects an expression may be. A comment marks the line that makes each."""

import pytest
from questions import Questions

OBJECTS = {
    "an alias": (
        """
        a = nn.Linear(2, 2)  # made
        b = a
        b  # here
        """,
        {"LAYER made"},
    ),
    "either arm": (
        """
        a = torch.ones(2)  # made
        b = a if len(a) else None
        b  # here
        """,
        {"TENSOR made", "NONE"},
    ),
    "a field": (
        """
        class A:
            def __init__(self):
                self.net = nn.Linear(2, 2)  # net
                self.other = nn.ReLU()
        A().net  # here
        """,
        {"LAYER net"},
    ),
    "a field that is set from outside": (
        """
        class A:
            def __init__(self):
                self.net = None
        a = A()
        a.net = nn.ReLU()  # late
        a.net  # here
        """,
        {"NONE", "LAYER late"},
    ),
    "a field of each instance": (
        """
        class A:
            def __init__(self, net):
                self.net = net
        a = A(nn.ReLU())  # first
        b = A(nn.Tanh())
        a.net  # here
        """,
        {"LAYER first"},
    ),
    "a position in a tuple": (
        """
        a = nn.ReLU()
        b = nn.Tanh()  # second
        pair = a, b
        pair[1]  # here
        """,
        {"LAYER second"},
    ),
    "a key of a dictionary": (
        """
        table = {"a": nn.ReLU()}
        table["b"] = nn.Tanh()  # second
        table["b"]  # here
        """,
        {"LAYER second"},
    ),
    "appended by a helper": (
        """
        def add(rows):
            rows.append(nn.ReLU())  # added
        rows = []
        add(rows)
        for each in rows:
            each  # here
        """,
        {"LAYER added"},
    ),
    "the result of this call only": (
        """
        def same(x):
            return x
        same(nn.ReLU())
        a = nn.Tanh()  # second
        same(a)  # here
        """,
        {"LAYER second"},
    ),
    "a closure": (
        """
        def hold(x):
            return lambda: x
        get = hold(nn.ReLU())  # held
        get()  # here
        """,
        {"LAYER held"},
    ),
    "a method of a subclass": (
        """
        class A:
            def make(self):
                return nn.ReLU()
            def get(self):
                return self.make()
        class B(A):
            def make(self):
                return nn.Tanh()  # override
        B().get()  # here
        """,
        {"LAYER override"},
    ),
    "a field set through super": (
        """
        class A:
            def __init__(self):
                self.net = nn.ReLU()  # base
        class B(A):
            def __init__(self):
                super().__init__()
        B().net  # here
        """,
        {"LAYER base"},
    ),
    "an optimizer": (
        """
        opt = torch.optim.SGD(nn.Linear(2, 2).parameters())  # made
        opt  # here
        """,
        {"OPTIMIZER made"},
    ),
    "a caller out of sight": (
        """
        def f(x):  # given
            x  # here
        """,
        {"GIVEN given"},
    ),
    "a list that is sliced in a loop": (
        """
        x = [nn.ReLU()]  # made
        while len(x):
            x = x[1:]
        x[0]  # here
        """,
        {"LAYER made"},
    ),
    "a chain of attributes in a loop": (
        """
        def f(x):  # given
            while x:
                x = x.next
            x  # here
        """,
        {"GIVEN given", "MEMBER"},
    ),
    "recursion": (
        """
        def f(x, n):
            return f(x, n - 1) if n else x
        a = nn.ReLU()  # made
        f(a, 3)  # here
        """,
        {"LAYER made"},
    ),
}
SAME = {
    "two calls of a factory": (
        """
        def mlp():
            return nn.Linear(2, 2)
        a, b = mlp(), mlp()
        a, b  # here
        """,
        False,
    ),
    "one call of a factory": (
        """
        def mlp():
            return nn.Linear(2, 2)
        a = b = mlp()
        a, b  # here
        """,
        True,
    ),
    "the fields of two instances": (
        """
        class A:
            def __init__(self):
                self.net = nn.Linear(2, 2)
        A().net, A().net  # here
        """,
        False,
    ),
    "a factory that returns a global": (
        """
        NET = nn.Linear(2, 2)
        def mlp():
            return NET
        mlp(), mlp()  # here
        """,
        True,
    ),
    "a deep copy": (
        """
        a = nn.Linear(2, 2)
        a, copy.deepcopy(a)  # here
        """,
        False,
    ),
    "a layer that is moved": (
        """
        a = nn.Linear(2, 2)
        a, a.to("cpu")  # here
        """,
        True,
    ),
}


@pytest.mark.parametrize(("code", "expected"), OBJECTS.values(), ids=OBJECTS)
def test_the_objects_of_an_expression(code, expected):
    assert Questions(code).objects() == expected


@pytest.mark.parametrize(("code", "expected"), SAME.values(), ids=SAME)
def test_contexts_tell_objects_apart(code, expected):
    assert Questions(code).may_be_same() == expected


def test_a_sequential_that_is_sliced_in_a_loop_has_an_answer():
    code = """
    x = nn.Sequential(nn.ReLU())  # made
    while len(x):
        x = x[1:]  # slice
    x  # here
    """
    assert Questions(code).objects() >= {"LAYER made", "LAYER slice"}


@pytest.mark.parametrize(
    ("statement", "expression"),
    [
        ("from pkg.nets import make", "make()"),
        ("from pkg.nets import make as build", "build()"),
        ("from pkg.nets import *", "make()"),
        ("import pkg.nets", "pkg.nets.make()"),
        ("from pkg import nets", "nets.make()"),
        ("from pkg import make", "make()"),
    ],
)
def test_an_import_is_followed(statement, expression):
    files = {
        "pkg/__init__.py": "from .nets import make\n",
        "pkg/nets.py": "import torch\ndef make():\n    return torch.nn.ReLU()\n",
    }
    assert Questions(f"\n{statement}\n{expression}  # here", files).objects() == {"LAYER"}
