"""`no_grad` may go around a write to a leaf only if no gradient was meant to pass through it."""

from proving import assert_doubted, assert_proved, assert_refuted, each_case, trial_of

from autofix.proof.prover import doubt_of

PASS = "net(x).sum().backward()\n"
LEAF = "w = torch.zeros(4, 4, requires_grad=True)\n"


def wrapped(write, indent=""):
    return f"{indent}- {write}\n{indent}+ with torch.no_grad():\n{indent}    + {write}\n"


def shifted(before="", after=""):
    """A function that writes to a global, which is an activation at first."""
    function = "def shift():\n" + wrapped("v.add_(1)", "    ")
    return f"v = head(x)\n{before}\n{function}{after}\nshift()\n{PASS}"


def chosen(other, write):
    return f"v = nn.Parameter(x) if net else {other}\n" + wrapped(write) + PASS


def named_in(body, after):
    """One function gives the leaf a second name, and another writes to it."""
    bump = "def bump():\n" + wrapped("w.add_(1)", "    ")
    named = f"def look(then=bump):\n    old = w if net else x\n    {body}\n"
    return f"{LEAF}{bump}{named}{after}\n(w * x).sum().backward()\nprint(w.grad)\n" + STEP


STEP = "torch.optim.SGD([w]).step()"
PROVED = {
    "a second name that is gone by the write": named_in(
        "with torch.no_grad(): return torch.mm(x, old.reshape(4, 4))", "look()\nbump()"
    ),
    "a global that is replaced before the function exists": shifted("v = nn.Parameter(x)"),
    "plain data that has no such method": chosen("range(3)", "v.view(-1).add_(1)"),
    "an initialisation": wrapped("net.bias.fill_(1)") + PASS,
    "one row": wrapped("net.weight[0] = 0") + PASS,
    "a step by hand": LEAF + "(w * x).sum().backward()\n" + wrapped("w -= 0.1 * w.grad"),
    "an average of weights": PASS + "opt.step()\n" + wrapped("head.bias += 0.1 * net.bias"),
    "a sum that leaves the parameter alone": (
        "h = net.bias\n- h += head(x)[0]\n+ h = h + head(x)[0]\n"
        "loss = h.sum()\nloss.backward()\nopt.step()"
    ),
}

REFUTED = {
    "a term of the loss": LEAF + wrapped("w += net(x)") + "w.sum().backward()\nopt.step()",
    "an inner step that is differentiated": "fast = net.bias\n"
    "(g,) = torch.autograd.grad(net(x).pow(2).sum(), fast, create_graph=True)\n"
    + wrapped("fast -= g")
    + "loss = fast.sum()\nloss.backward()\nopt.step()",
}

DOUBTED = {
    "a second name in a caller": ("second name", named_in("bump()\n    return old * 2", "look()")),
    "a second name around a callback": (
        "second name",
        named_in("then()\n    return old * 2", "look()"),
    ),
    "a second name that is returned": (
        "second name",
        named_in("return old.t()", "kept = look()\nbump()\nprint(kept)"),
    ),
    "a second name in a generator": (
        "second name",
        named_in("yield 1\n    yield old * 2", "for _ in look():\n    print(_)\nbump()"),
    ),
    "a global that is replaced on one path": (
        "a computed tensor",
        shifted("if net:\n    v = nn.Parameter(x)"),
    ),
    "a global that is replaced after the function exists": (
        "a computed tensor",
        shifted(after="v = nn.Parameter(x)"),
    ),
    "a global that a loop sets again": (
        "a computed tensor",
        "for n in range(2):\n    v = head(x)\n    if n and not net:\n        shift()\n"
        "    v = nn.Parameter(x)\n    def shift():\n"
        + wrapped("v.add_(1)", " " * 8)
        + "shift()\n"
        + PASS,
    ),
    "a number that the write replaces": ("through that write", chosen("0", "v += 1")),
    "an activation that has the method too": (
        "a computed tensor",
        chosen("head(x)", "v.view(-1).add_(1)"),
    ),
    "a statement that does more": ("y = net.bias", wrapped("y = net.bias.fill_(1)") + PASS),
    "an arm that never ran": ("head(x)", wrapped("net.weight += x if net else head(x)") + PASS),
    "a write that is to no leaf": (
        "x += 1",
        "- net.bias += 1\n- x += 1\n+ with torch.no_grad():\n    + net.bias += 1\n    + x += 1\n"
        + PASS,
    ),
    "a helper that also gets an activation": (
        "v += 1",
        "def shift(v):\n" + wrapped("v += 1", "    ") + "shift(net.bias)\nshift(head(x))\n" + PASS,
    ),
    "what is added needs a gradient": ("head(x)", wrapped("net.weight += head(x)") + PASS),
    "inside a forward pass": (
        "net.bias.clamp_(0, 1)",
        "class Model(nn.Module):\n    def forward(self, v):\n"
        + wrapped("net.bias.clamp_(0, 1)", " " * 8)
        + "        return net(v)\nModel()(x).sum().backward()",
    ),
    "an attribute is a second name": (
        "self.place = net.bias",
        "class Agent:\n    def walk(self):\n        self.place = net.bias\n"
        + wrapped("self.place += 1", " " * 8)
        + "Agent().walk()\n"
        + PASS,
    ),
    "a global is a second name": (
        "place = net.bias",
        "place = net.bias\ndef walk():\n    global place\n"
        + wrapped("place += 1", "    ")
        + "walk()\nprint(place)\n"
        + PASS,
    ),
    "a loss reads what is written": ("w *= 2", LEAF + wrapped("w *= 2") + "w.sum().backward()"),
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


INNER_STEP = """\
fast = dict(net.named_parameters())
(g,) = torch.autograd.grad({first}.sum(), [net.bias])
- fast["bias"] -= g
+ fast["bias"] = fast["bias"] - g
{second}.sum().backward()
{step}
"""
LENT = "torch.func.functional_call(net, fast, x)"
UNCLEAR_STEPS = {
    "the dictionary is never lent": INNER_STEP.format(
        first="net(x)", second='fast["bias"]', step="opt.step()"
    ),
    "it is not used after the step": INNER_STEP.format(
        first=LENT, second="net(x)", step="opt.step()"
    ),
    "no optimizer trains the weight": INNER_STEP.format(first=LENT, second=LENT, step="pass"),
}


def test_an_inner_step_on_lent_weights_means_new_ones():
    assert_proved(INNER_STEP.format(first="net(x)", second=LENT, step="opt.step()"))


@each_case(UNCLEAR_STEPS)
def test_any_other_step_on_a_member_may_mean_an_update(text):
    assert "tensor" in (doubt_of(trial_of(text)) or "")
