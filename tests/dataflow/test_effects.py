"""What a statement may change."""

import pytest
from questions import Questions

WRITES = {
    "an op": (
        """
        x = torch.ones(2, 2)
        torch.tanh(x) + 1  # here
        """,
        set(),
    ),
    "an assignment": (
        """
        y = 1  # here
        """,
        {"VARIABLE"},
    ),
    "an op in place": (
        """
        x = torch.ones(2, 2)
        x.mul_(2)  # here
        """,
        {"VALUE"},
    ),
    "an item": (
        """
        x = torch.ones(2, 2)
        x[0] = 1  # here
        """,
        {"VALUE"},
    ),
    "an out argument": (
        """
        x = torch.ones(2, 2)
        torch.add(x, 1, out=x)  # here
        """,
        {"VALUE"},
    ),
    "a draw": (
        """
        torch.randn(2)  # here
        """,
        {"RANDOM"},
    ),
    "a plain layer": (
        """
        x = torch.ones(2, 2)
        net = nn.Linear(2, 2)
        net(x)  # here
        """,
        set(),
    ),
    "dropout in a Sequential": (
        """
        x = torch.ones(2, 2)
        net = nn.Sequential(nn.Tanh(), nn.Dropout())
        net(x)  # here
        """,
        {"RANDOM"},
    ),
    "running statistics": (
        """
        x = torch.ones(2, 2)
        net = nn.BatchNorm1d(2)
        net(x)  # here
        """,
        {"MODE"},
    ),
    "a layer in place": (
        """
        x = torch.ones(2, 2)
        net = nn.ReLU(inplace=True)
        net(x)  # here
        """,
        {"VALUE"},
    ),
    "a hook": (
        """
        x = torch.ones(2, 2)
        rows = []
        net = nn.Tanh()
        net.register_forward_hook(lambda m, i, o: rows.append(o))
        net(x)  # here
        """,
        {"FIELD"},
    ),
    "the variables of a helper": (
        """
        def f():
            y = 1
        f()  # here
        """,
        set(),
    ),
    "a global that a helper sets": (
        """
        def f():
            global y
            y = 1
        f()  # here
        """,
        {"VARIABLE"},
    ),
    "a field that a method sets": (
        """
        class A:
            def f(self):
                self.y = 1
        a = A()
        a.f()  # here
        """,
        {"FIELD"},
    ),
    "a property that draws": (
        """
        class A:
            @property
            def noise(self):
                return torch.randn(2)
        a = A()
        a.noise  # here
        """,
        {"RANDOM"},
    ),
    "printing": (
        """
        print(1)  # here
        """,
        {"OUTPUT"},
    ),
    "printing a sum with an unknown value": (
        """
        def f(x):
            print(x + 1)  # here
        """,
        {"OUTPUT"},
    ),
    "a backward pass": (
        """
        x = torch.ones(2, 2)
        net = nn.Linear(2, 2)
        opt = torch.optim.SGD(net.parameters())
        net(x).sum().backward()  # here
        """,
        {"BACKWARD"},
    ),
    "zero_grad": (
        """
        net = nn.Linear(2, 2)
        opt = torch.optim.SGD(net.parameters())
        opt.zero_grad()  # here
        """,
        {"ZERO"},
    ),
    "a step": (
        """
        net = nn.Linear(2, 2)
        opt = torch.optim.SGD(net.parameters())
        opt.step()  # here
        """,
        {"VALUE", "SETTINGS"},
    ),
    "a clip": (
        """
        net = nn.Linear(2, 2)
        opt = torch.optim.SGD(net.parameters())
        nn.utils.clip_grad_norm_(net.parameters(), 1)  # here
        """,
        {"GRADIENTS"},
    ),
    "freezing": (
        """
        net = nn.Linear(2, 2)
        opt = torch.optim.SGD(net.parameters())
        net.requires_grad_(False)  # here
        """,
        {"TRAINABLE"},
    ),
    "a function out of sight": (
        """
        def f(g):
            g()  # here
        """,
        {"UNKNOWN"},
    ),
}


@pytest.mark.parametrize(("code", "expected"), WRITES.values(), ids=WRITES)
def test_what_a_statement_may_change(code, expected):
    assert Questions(code).writes() == expected
