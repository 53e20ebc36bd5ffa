"""`inplace` may be cleared only if, wherever the layer is used, its input is used no more."""

from proving import assert_doubted, assert_proved, assert_refuted, each_case, never

LAYER = "- act = nn.ReLU(inplace=True)\n+ act = nn.ReLU()\n"
USE = "act(net(x).tanh()).sum().backward()\n"
CALL = "h = net(x).tanh()\n- y = F.relu(h, True)\n+ y = F.relu(h)\ny.sum().backward()\n"
STACK = """
first = nn.Tanh()
- stack = nn.Sequential(net, first, nn.ReLU(True))
+ stack = nn.Sequential(net, first, nn.ReLU())
{before}
stack(x).sum().backward()
"""
FACTORY = "def make():\n    - return nn.ReLU(True)\n    + return nn.ReLU()\nact = make()\n"

PROVED = {
    "a layer on a temporary": LAYER + USE,
    "a function": CALL,
    "inside a Sequential": STACK.format(before=""),
    "a hook that asks only for a shape": STACK.format(
        before="first.register_forward_hook(lambda m, i, o: print(o.shape))"
    ),
    "an assignment to the flag": "act = nn.ReLU()\n- act.inplace = True\n+ act.inplace = False\n"
    + USE,
    "another use on a temporary": LAYER + USE + never("act(x + 1)"),
    "a factory": FACTORY + USE,
    "a layer that nothing calls": LAYER + USE + "- spare = nn.ReLU6(True)\n+ spare = nn.ReLU6()",
}

REFUTED = {
    "the input is read again": LAYER + "h = net(x).tanh()\n(act(h) + h).sum().backward()",
    "the result is dropped": LAYER + "h = net(x).tanh()\nact(h)\nh.sum().backward()",
    "another use relies on the write": LAYER + USE + "act(x)\nprint(x)",
}

DOUBTED = {
    "a function's input is read in a handler": ("`h`", CALL + never("print(h)")),
    "a layer's input is read in a handler": (
        "`h`",
        LAYER + "h = net(x).tanh()\nact(h).sum().backward()\n" + never("print(h)"),
    ),
    "a use that never ran": ("`x`", LAYER + USE + never("act(x); print(x)")),
    "the layer is handed on": ("unseen.wrap(act)", LAYER + USE + never("unseen.wrap(act)")),
    "a hook keeps the input": (
        "register_forward_hook",
        STACK.format(
            before="kept = []\nfirst.register_forward_hook(lambda m, i, o: kept.append(o))"
        ),
    ),
    "an earlier layer may hand its input on": (
        "`h`",
        """
        - stack = nn.Sequential(nn.Dropout(unseen.p), nn.ReLU(True))
        + stack = nn.Sequential(nn.Dropout(unseen.p), nn.ReLU())
        h = net(x).tanh()
        stack.eval()(h).sum().backward()
        try:
            pass
        except OSError:
            print(h)
        """,
    ),
    "a call through map": ("map(", LAYER + "sum(map(act, [net(x).tanh()])).sum().backward()"),
    "a factory's other caller": ("`x`", FACTORY + USE + never("make()(x); print(x)")),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(REFUTED)
def test_refuted(text):
    assert_refuted(text)


@each_case(DOUBTED)
def test_doubted(cause, text):
    assert_doubted(text, cause)
