"""Whether the operand of a write may have a wider dtype than its target."""

import pytest
from questions import Questions

WRITES = {
    "a number": (
        """
        h = torch.ones(2)
        h += 0.5  # here
        """,
        False,
    ),
    "a tensor of the usual dtype": (
        """
        h = torch.ones(2)
        h += torch.randn(2)  # here
        """,
        False,
    ),
    "a mask": (
        """
        h = torch.ones(2)
        h += h.double() > 0  # here
        """,
        False,
    ),
    "a cast": (
        """
        h = torch.ones(2)
        h += h.double()  # here
        """,
        True,
    ),
    "a dtype argument": (
        """
        h = torch.ones(2)
        h += torch.ones(2, dtype=torch.float64)  # here
        """,
        True,
    ),
    "an array": (
        """
        h = torch.ones(2)
        h += torch.from_numpy(np.ones(2))  # here
        """,
        True,
    ),
    "an array that is cast": (
        """
        h = torch.ones(2)
        h += torch.from_numpy(np.ones(2)).float()  # here
        """,
        False,
    ),
    "cast to the dtype of the target": (
        """
        h = torch.ones(2)
        h += torch.ones(2).double().to(h.dtype)  # here
        """,
        False,
    ),
    "wide on one path": (
        """
        h = torch.ones(2)
        y = h.double() if len(h) else h
        h += y  # here
        """,
        True,
    ),
    "wide through a helper": (
        """
        def wide(x):
            return x.double() * 2
        h = torch.ones(2)
        h += wide(h)  # here
        """,
        True,
    ),
    "what the target was computed from": (
        """
        x = torch.ones(2).double()
        h = torch.tanh(x)
        h += x  # here
        """,
        False,
    ),
    "the input of the layer that made the target": (
        """
        x = torch.from_numpy(np.ones(2))
        h = nn.Linear(2, 2).double()(x)
        h += x  # here
        """,
        False,
    ),
    "two layers that are cast together": (
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.a, self.b = nn.Linear(2, 2), nn.Linear(2, 2)
            def forward(self, x):
                h = self.a(x)
                h += self.b(x)  # here
        Net().to(torch.float64)(torch.ones(2).double())
        """,
        False,
    ),
    "a target in half precision": (
        """
        h = torch.ones(2).half()
        h += torch.ones(2)  # here
        """,
        True,
    ),
    "a target made under autocast": (
        """
        x = torch.ones(2)
        with torch.autocast("cpu"):
            h = nn.Linear(2, 2)(x)
            h += x  # here
        """,
        True,
    ),
    "a target of small integers": (
        """
        h = torch.ones(2).int()
        h += torch.ones(2).long()  # here
        """,
        True,
    ),
    "an argument, where nothing casts": (
        """
        def f(h, y):
            h += y  # here
        """,
        False,
    ),
    "an argument, where something casts": (
        """
        prior = torch.ones(2).double()
        def f(h, y):
            h += y  # here
        """,
        True,
    ),
}


@pytest.mark.parametrize(("code", "expected"), WRITES.values(), ids=WRITES)
def test_whether_the_operand_may_be_wider(code, expected):
    assert Questions(code).may_be_wider() == expected
