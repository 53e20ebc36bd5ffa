"""A clone keeps every alias if the copy is only read, or if nothing else holds the original."""

from proving import assert_doubted, assert_proved, assert_refuted, each_case, never, trial_of

from autofix.proof.prover import doubt_of

OPERAND = "- y = net(x)\n+ y = net(x.clone())\nx += 1\ny.sum().backward()\n"
SCALE = """
def scale(h, by{declared}):
    - return h * by
    + return h * by.clone()
y = {callee}(net(x), x)
x += 1
y.sum().backward()
"""
ROWS = """
h = net(x)
{before}
- for row in h:
+ for i in range(len(h)):
    + row = h[i]
    row += 1
    {inside}
h.sum().backward()
"""


def origin(between="", after=""):
    return (
        "- h = net(x).sigmoid()\n+ h = net(x).sigmoid().clone()\n"
        f"{between}\nh *= 2\n{after}\nh.sum().backward()"
    )


def late(between, after=""):
    return f"h = net(x).sigmoid()\n{between}\n+ h = h.clone()\nh *= 2\n{after}\nh.sum().backward()"


PROVED = {
    "a factor of an einsum": "- y = torch.einsum('ij,kj->ik', net(x), x)\n"
    "+ y = torch.einsum('ij,kj->ik', net(x), x.clone())\nx += 1\ny.sum().backward()",
    "a gradient that is watched after the write": late("", "h.retain_grad()"),
    "the saved operand": OPERAND,
    "the saved operand, which unseen code holds too": "unseen.keep(x)\n" + OPERAND,
    "the result where it is made": origin(),
    "whatever then holds it": origin("unseen.keep(h)\nold = h[0]", never("print(old)")),
    "a statement of its own": late(""),
    "in a helper": SCALE.format(declared="", callee="scale"),
    "a tensor by its annotation": SCALE.format(declared=": torch.Tensor", callee="scale")
    + never("scale(x, x)"),
    "under a decorator that only calls": "import functools\n@functools.cache"
    + SCALE.format(declared="", callee="scale"),
    "a default that no call takes": SCALE.format(declared="=1.0", callee="scale"),
    "the body of a class": "class A:\n    - y = net(x)\n    + y = net(x.clone())\n"
    "y = A.y\nx += 1\ny.sum().backward()",
    "a loop by index": ROWS.format(before="", inside="pass"),
}

REFUTED = {
    "after an alias is taken": late("old = h[0]", "print(old)"),
    "the write goes to a copy that is dropped": (
        "h = net(x).sigmoid()\n- h.mul_(2)\n+ h.clone().mul_(2)\nh.sum().backward()"
    ),
    "another tensor than the saved one": OPERAND.replace("net(x.clone())", "net(x).clone()"),
    "with a detach": origin().replace(".clone()", ".detach().clone()"),
    "a list": "x = [x]\n- y = net(x[0])\n+ y = net(x.clone()[0])\nx[0] += 1\ny.sum().backward()",
}

DOUBTED = {
    "a gradient that is watched before the write": (
        "retain_grad",
        "h = net(x)\ny = h.pow(2)\n+ h = h.clone()\nh.retain_grad()\nif unseen.flag:\n    h *= 2\n"
        "(y + h).sum().backward()",
    ),
    "a gradient that is watched on what unseen code gives back": (
        "retain_grad",
        "h = net(x)\ny = h.pow(2)\n+ h = h.clone()\nunseen.pick(h).contiguous().retain_grad()\n"
        "if unseen.flag:\n    h *= 2\n(y + h).sum().backward()",
    ),
    "after an alias that only a handler reads": ("`old`", late("old = h[0]", never("print(old)"))),
    "after unseen code got it": ("unseen.keep(h)", late("unseen.keep(h)")),
    "a callee that may write to the copy": (
        "would see old values",
        """
        def project(v):
            try:
                pass
            except OSError:
                v.zero_()
            return net(v)
        def step():
            - y = project(x)
            + y = project(x.clone())
            x.add_(1)
            y.sum().backward()
        step()
        """,
    ),
    "a part that is reshaped": (
        "may return a view",
        "- h = net(x).exp()[:, :2]\n+ h = net(x).exp()[:, :2].clone()\nflat = h.reshape(-1)\n"
        "h *= 2\nh.sum().backward()\n" + never("print(flat)"),
    ),
    "a view with a hook": (
        "on a copy than on a view",
        "- h = net(x).exp().t()\n+ h = net(x).exp().t().clone()\n"
        + never("h.register_hook(print)")
        + "\nh *= 2\nh.sum().backward()",
    ),
    "a part that is reshaped, and then written by a flag": (
        "may return a view",
        "h = net(x).exp()[:, :2]\n+ h = h.clone()\nflat = h.contiguous()\n"
        "F.relu(h, True).sum().backward()\n" + never("print(flat)"),
    ),
    "compiled code": ("compile", SCALE.format(declared="", callee="torch.compile(scale)")),
    "code that may be compiled": (
        "torch.compile",
        SCALE.format(declared="", callee="scale") + never("torch.compile(net)"),
    ),
    "a default that is a number": (
        "`by`",
        SCALE.format(declared="=1.0", callee="scale") + never("scale(x)"),
    ),
    "a caller that may pass a number": (
        "`by`",
        SCALE.format(declared="", callee="scale") + never("scale(x, 2)"),
    ),
    "an attribute that may be a number": (
        "`head.by`",
        "head.by = x\n"
        + never("head.by = 1.0")
        + "\n- y = net(x * 1) * head.by\n+ y = net(x * 1) * head.by.clone()\n"
        + "x += 1\ny.sum().backward()",
    ),
    "after unseen code that no run reached": (
        "unseen.keep(h)",
        late("kept = None\n" + never("unseen.keep(h)")),
    ),
    "a loop whose index is taken": ("`i`", ROWS.format(before="i = 0", inside="pass")),
    "a loop that rebinds its tensor": ("`h`", ROWS.format(before="", inside="h = h")),
    "a loop over what may be no tensor": (
        "`h`",
        """
        def shift(h):
            - for row in h:
            + for i in range(len(h)):
                + row = h[i]
                row += 1
            return h
        shift([x.clone()])
        shift(net(x)).sum().backward()
        """,
    ),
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


def trajectory(above="pass", below="pass"):
    above, below = (each.replace("\n", "\n" + " " * 8) for each in (above, below))
    return f"""\
def roll(path):
    for t in range(1, 4):
        - now = path[:, t - 1]
        + now = path[:, t - 1].clone()
        {above}
        path[:, t] = now * now * net.bias
        {below}
    return path
roll(torch.ones(4, 4)).sum().backward()
"""


NAMED_SLICES = {
    "the slice is written": trajectory(never("now += 1")),
    "its base is written first": trajectory(never("path.add_(1)")),
    "it is read after the write": trajectory(below=never("print(now)")),
    "it is kept": trajectory(never("unseen.keep(now)")),
    "a view of it gets a name": trajectory("row = now[0]", never("print(row)")),
    "a closure reads it": trajectory("show = lambda: print(now)", never("show()")),
    "it is read after the loop": trajectory().replace("return path", "return path + now"),
}


def test_a_named_slice_that_is_read_before_the_write_may_be_a_copy():
    assert_proved(trajectory("print(now.mean())"))


@each_case(NAMED_SLICES)
def test_any_other_named_slice_may_miss_a_write(text):
    assert "tensor" in (doubt_of(trial_of(text)) or "")
