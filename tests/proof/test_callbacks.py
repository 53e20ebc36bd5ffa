"""A function that is handed in may keep a tensor, whether or not a run has called it."""

from proving import assert_doubted, assert_proved, each_case, never

PROBED = """kept = []
def check(v):
    assert v.dim() == 2
def record(v):
    kept.append(v.detach())
def encode(v, probe=check):
    h = net(v).tanh()
    probe(h)
    - h *= 2
    + h = h * 2
    return h
encode(x).sum().backward()
"""
SPELT_OUT = PROBED.replace(", probe=check", "").replace("probe(h)", "check(h)")
PICKED = PROBED.replace("encode(x).sum().backward()\n", "") + (
    "probes = [check, record]\n"
    "for step in range(100):\n"
    "    encode(x, probes[step // 50]).sum().backward()\n"
)


@each_case(
    {
        "a callee that is handed in only reads": PROBED,
        "code that was not run only prints": PROBED + never("print('disk full')"),
        "a callee that the source names": SPELT_OUT + never("encode(x + 1)"),
    }
)
def test_proved(text):
    assert_proved(text)


@each_case(
    {
        "another callee is handed in": ("kept.append", PROBED + never("encode(x, record)")),
        "a later step picks another callee": ("kept.append", PICKED),
    }
)
def test_doubted(cause, text):
    assert_doubted(text, cause)
