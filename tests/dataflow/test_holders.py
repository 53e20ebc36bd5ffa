"""Who else holds a tensor that is written."""

import pytest
from questions import Questions

WRITES = {
    "a fresh tensor": (
        """
        def f(x):
            h = torch.tanh(x)
            h += 1  # here
            return h
        """,
        set(),
    ),
    "an alias that is read later": (
        """
        def f(x):
            h = torch.tanh(x)
            k = h
            h += 1  # here
            return k
        """,
        {"VARIABLE k"},
    ),
    "an alias from further down in a loop": (
        """
        def f(x):
            h, kept = torch.tanh(x), []
            for _ in x:
                h += 1  # here
                kept.append(h[0])
            return kept
        """,
        {"VARIABLE kept"},
    ),
    "an alias from the handler of an earlier round": (
        """
        def f(x, k):
            h = torch.tanh(x)
            while x.any():
                try:
                    h += 1  # here
                except RuntimeError:
                    k = h.t()
            return k
        """,
        {"VARIABLE k"},
    ),
    "an alias that is not read later": (
        """
        def f(x):
            h = torch.tanh(x)
            k = h
            print(k)
            h += 1  # here
            return h
        """,
        set(),
    ),
    "a view": (
        """
        def f(x):
            h = torch.tanh(x)
            k = h[0].detach()
            h += 1  # here
            return k
        """,
        {"VARIABLE k"},
    ),
    "a clone": (
        """
        def f(x):
            h = torch.tanh(x)
            k = h.clone()
            h += 1  # here
            return k
        """,
        set(),
    ),
    "another part of a chunk": (
        """
        def f(x):
            h, k = torch.tanh(x).chunk(2)
            h += 1  # here
            return k
        """,
        set(),
    ),
    "a layer that returns its input": (
        """
        def f(x):
            h = torch.tanh(x)
            k = nn.Dropout()(h)
            h += 1  # here
            return k
        """,
        {"VARIABLE k"},
    ),
    "a list": (
        """
        def f(x):
            h = torch.tanh(x)
            rows = [h]
            h += 1  # here
            return rows
        """,
        {"VARIABLE rows"},
    ),
    "a list of earlier rounds": (
        """
        def f(x):
            rows = []
            for _ in x:
                h = torch.tanh(x)
                h += 1  # here
                rows.append(h)
            return rows
        """,
        set(),
    ),
    "an item of a list": (
        """
        def f(x):
            rows = [torch.tanh(x)]
            rows[0] += 1  # here
            return rows
        """,
        set(),
    ),
    "its own name": (
        """
        def f(x):
            h = torch.tanh(x)
            k = h.add_(1)  # here
            return h
        """,
        {"VARIABLE h"},
    ),
    "stored in a field": (
        """
        def f(x):
            h = torch.tanh(x)
            x.last = h
            h += 1  # here
        """,
        {"KEPT"},
    ),
    "stored by a helper": (
        """
        ROWS = []
        def keep(x):
            ROWS.append(x)
        def f(x):
            h = torch.tanh(x)
            keep(h)
            h += 1  # here
        """,
        {"KEPT"},
    ),
    "handed to another package": (
        """
        import other
        def f(x):
            h = torch.tanh(x)
            other.log(h)
            h += 1  # here
        """,
        {"KEPT"},
    ),
    "read from a global": (
        """
        STATE = torch.ones(2)
        def f(x):
            h = STATE
            h += 1  # here
        """,
        {"LOADED"},
    ),
    "a caller out of sight": (
        """
        def f(x):
            x += 1  # here
        """,
        {"CALLER"},
    ),
    "a caller that gives it up": (
        """
        def g(h):
            h += 1  # here
            return h
        def f(x):
            h = torch.tanh(x)
            return g(h)
        """,
        set(),
    ),
    "a caller that reads it later": (
        """
        def g(h):
            h += 1  # here
            return h
        def f(x):
            k = torch.tanh(x)
            g(k)
            return k
        """,
        {"VARIABLE k"},
    ),
    "a caller in whose expression it waits": (
        """
        def g(h):
            h += 1  # here
            return h
        def f(x):
            h = torch.tanh(x)
            return h + g(h)
        """,
        {"OPERAND"},
    ),
}
LAYER_INPUTS = {
    "after a layer that makes a tensor": (
        """
        def f(x):
            net = nn.Sequential(nn.Linear(2, 2), nn.ReLU(inplace=True))  # here
            h = torch.tanh(x)
            return net(h), h.sum()
        """,
        set(),
    ),
    "after a layer that returns its input": (
        """
        def f(x):
            net = nn.Sequential(nn.Identity(), nn.ReLU(inplace=True))  # here
            h = torch.tanh(x)
            return net(h), h.sum()
        """,
        {"VARIABLE h"},
    ),
    "called with a tensor that is given up": (
        """
        def f(x):
            act = nn.ReLU(inplace=True)  # here
            return act(torch.tanh(x))
        """,
        set(),
    ),
}


@pytest.mark.parametrize(("code", "expected"), WRITES.values(), ids=WRITES)
def test_the_other_holders_of_a_written_tensor(code, expected):
    assert Questions(code).holders() == expected


@pytest.mark.parametrize(("code", "expected"), LAYER_INPUTS.values(), ids=LAYER_INPUTS)
def test_the_other_holders_of_a_layers_input(code, expected):
    assert Questions(code).input_holders() == expected


def test_the_code_after_a_write_costs_no_steps():
    def steps_left(calls):
        code = "\nh = torch.ones(3)\nh += 1  # here\n" + "h = h.view(-1)\n" * calls
        questions = Questions(code)
        assert questions.holders() == set()
        return questions.program.memo.steps_left

    assert steps_left(1) == steps_left(30)
