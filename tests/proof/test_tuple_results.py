"""The members of a tuple that an op or a layer returns share no memory with each other."""

from proving import assert_proved, each_case, trial_of

from autofix.proof.prover import doubt_of


def scaled(setup, after):
    """The square saves `a`, so that each program has the bug."""
    return (
        f"{setup}\ny = a * a\n- a *= 2\n+ a = a * 2\nprint({after})\n(y.sum() + a.sum()).backward()"
    )


def from_either(first, second):
    """Two classes whose methods end as given, and a call that may run either."""
    classes = "".join(
        f"class {name}:\n    def run(self, v):\n        {body}\n"
        for name, body in (("One", first), ("Other", second))
    )
    return f"{classes}a, b, c = (One() if unseen.flag else Other()).run(net(x))"


LSTM = "o, (h, c) = nn.LSTM(4, 4)(v); return {first}, h.contiguous(), c"
GRU = "o, h = nn.GRU(4, 4)(v); return {first}, h[0], h[0]"

PROVED = {
    "a maximum along a named dimension": scaled("a, b = net(x).max(dim=-1)", "b"),
    "a maximum along a numbered dimension": scaled("a, b = torch.max(net(x), -1)", "b"),
    "either of two ops in a helper": scaled(
        "def best(v):\n    if unseen.flag:\n        return v.max(1)\n    return v.topk(2)\n"
        "a, b = best(net(x))",
        "b",
    ),
    "a recurrent layer's output": scaled("a, (h, c) = nn.LSTM(4, 4)(net(x))", "h, c"),
    "an attention's output": scaled("a, b = nn.MultiheadAttention(4, 1)(net(x), x, x)", "b"),
    "either of two methods": scaled(
        from_either(LSTM.format(first="o"), GRU.format(first="o")), "b, c"
    ),
}

SHARED = {
    "a maximum of two tensors": scaled("m = net(x).max(x)\na, b = m[0], m.t()[1]", "b"),
    "a member by name and by position": scaled("r = net(x).topk(2)\na, b = r[0], r.values[1]", "b"),
    "a member counted from the end": scaled("r = net(x).max(dim=1)\na, b = r[0], r[-2]", "b"),
    "the whole tuple": scaled("b = nn.GRU(4, 4)(net(x))\na = b[0]", "b"),
    "a row of the output": scaled("a, _ = nn.GRU(4, 4)(net(x))\nb = a[1]", "b"),
    "one state by two ways": scaled("r = nn.LSTM(4, 4)(net(x))\na, b = r[1][0], r[1]", "b"),
    "one of two methods returns a view": scaled(
        from_either(LSTM.format(first="o"), GRU.format(first="h")), "b, c"
    ),
    "the other one does": scaled(
        from_either(LSTM.format(first="c"), GRU.format(first="o")), "b, c"
    ),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(SHARED)
def test_an_alias_of_the_same_member_is_a_doubt(text):
    assert "may be the overwritten tensor" in (doubt_of(trial_of(text)) or "")
