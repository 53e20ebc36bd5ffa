"""Functions that call themselves are summed up like any other."""

from proving import assert_doubted, assert_proved, each_case

NESTED = """kept = []
def outer(v, depth):
    {outer}
    return inner(v, depth)
def inner(v, depth):
    if depth:
        return {again}
    return net(v).tanh()
h = outer(x, 2)
- h *= 2
+ h = h * 2
h.sum().backward()
"""


def nested(outer="pass", again="outer(v, depth - 1)"):
    return NESTED.format(outer=outer, again=again)


def test_a_new_tensor_stays_new_through_any_depth():
    assert_proved(nested())


@each_case(
    {
        "an inner result is kept": (
            "may hold the overwritten tensor",
            nested("if depth == 7:\n        w = inner(v, 3); kept.append(w); return w"),
        ),
        "the argument comes back only through the recursion": (
            "`x = torch.randn",
            nested(
                "if depth == 9:\n        return same(v, x, 1)",
            ).replace("kept = []", "def same(a, b, n):\n    return same(b, a, 0) if n else a"),
        ),
    }
)
def test_doubted(cause, text):
    assert_doubted(text, cause)
