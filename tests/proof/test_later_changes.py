"""What happens only after the iterations that a run has, or where no run looks."""

from proving import assert_doubted, assert_proved, assert_refuted, each_case, never

SCALED = "- h *= 2\n+ h = h * 2\n"
TWO_LOSSES = """
for step in range(100):
    z = net(x).tanh()
    opt.zero_grad()
    z.sum().backward()
    opt.step()
    head_opt.zero_grad()
    - head({0}).sum().backward()
    + head({1}).sum().backward()
    head_opt.step()
    {2}
"""
HOLDER = """class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.act, self.gain = nn.Tanh(), torch.ones(4)
    def forward(self, v):
{0}
        return h
block = Block()
block(net(x)).sum().backward()
"""
REVERSAL = """class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, v):
        return v * 1
    @staticmethod
    def backward(ctx, gradient):
        return {0}
"""
TWO_PASSES = """loss = net(x).tanh().sum()
- loss.backward()
+ loss.backward(retain_graph=True)
{0}
loss.backward()
"""


def block(*lines):
    return HOLDER.format("\n".join(f"        {line}" for line in lines))


def detached(later="pass"):
    return TWO_LOSSES.format("z", "z.detach()", later)


def guarded(handler):
    return f"h = net(x).exp()\n{SCALED}try:\n    h.sum().backward()\n{handler}"


def aliased(how, after="print(b)"):
    return f"h = net(x)\n{how}\ny = h.pow(2)\n{SCALED}y.sum().backward()\n" + never(after)


def converted(rest):
    return f"h = net(x)\n- a = h.numpy()\n+ a = h.detach().numpy()\n{rest}"


ACTIVATED = block("h = self.act(v)", "- h *= 2", "+ h = h * 2")
ADDED = block("h = v.relu()", "- h += self.gain", "+ h = h + self.gain")
CLONED = block("- h = v * self.gain", "+ h = v * self.gain.clone()", "self.gain += 1")
MEMORY = """except RuntimeError as error:
    if "{}" in str(error):
        pass
    else:
        raise"""

PROVED = {
    "a layer that stays": ACTIVATED,
    "an attribute of a known dtype": ADDED,
    "an attribute that stays a tensor": CLONED + never("block.gain = torch.ones(4)"),
    "a dead path": detached(),
    "a dead path that is frozen at times": detached("net.bias.requires_grad = unseen.warm()"),
    "a backward that only computes": REVERSAL.format("-gradient")
    + detached().replace("net(x)", "Reverse.apply(net(x))"),
    "a handler for running out of memory": guarded(MEMORY.format("out of memory")),
    "a handler of other errors": guarded("except (KeyError, OSError):\n    pass"),
    "a log between two passes": TWO_PASSES.format("print(loss.item())"),
    "an array that is printed": converted("print(a)\nh.sum().backward()"),
    "an array that a simulator is given": converted(
        "_, reward, _, _ = unseen.env.step(a.copy())\n(head(x) * reward).sum().backward()"
    ),
    "options that are copied by name": ACTIVATED + never("setattr(block, unseen.name, 0.1)"),
    "a computed name with another beginning": ACTIVATED
    + never("setattr(block, f'tap{unseen.n}', nn.Identity())"),
    "a hook that ignores its tensors": ACTIVATED
    + "class Norm:\n    def __call__(self, module, inputs):\n        module.refresh()\n"
    + "def wrap(layer):\n    norm = Norm()\n    layer.register_forward_pre_hook(norm)",
}

DOUBTED = {
    "a layer that is replaced": ("self.act", ACTIVATED + never("block.act = unseen.Tap()")),
    "a layer that is replaced by name": (
        "self.act",
        ACTIVATED + never("setattr(block, 'act', unseen.Tap())"),
    ),
    "a layer that is replaced by a computed name": (
        "kept.append",
        ACTIVATED
        + "class Tap(nn.Module):\n    def forward(self, v):\n"
        + "        kept.append(v)\n        return v\n"
        + "kept = []\n"
        + never("setattr(block, unseen.name, Tap())"),
    ),
    "a table of layers": (
        "may also be held",
        "acts = [nn.Tanh(), unseen.Tap()]\nstep = 0\nh = acts[step // 6](net(x))\n"
        f"{SCALED}h.sum().backward()",
    ),
    "an operand that is replaced": (
        "from_numpy",
        ADDED + never("block.gain = torch.from_numpy(unseen.prior)"),
    ),
    "a dtype that is not recognised": (
        "dtype",
        ADDED.replace("ones(4)", "ones(4, dtype=unseen.kind)"),
    ),
    "an attribute that becomes a number": ("no tensor", CLONED + never("block.gain = unseen.x")),
    "a table of optimizers": (
        "each.step()",
        "stages = [[head_opt], [head_opt, opt]]\n"
        + detached("for each in stages[step // 50]: each.step()").replace("100", "2"),
    ),
    "a backward that draws": (
        "randn_like",
        REVERSAL.format("gradient + torch.randn_like(gradient)")
        + detached().replace("net(x)", "Reverse.apply(net(x))"),
    ),
    "a handler that seldom gives up": ("handler", guarded(MEMORY.format("CUDA"))),
    "a handler of errors with no known name": ("handler", guarded("except unseen.SOME:\n    pass")),
    "an unseen write between two passes": ("clip", TWO_PASSES.format("unseen.clip(net)")),
    "an array that a loss depends on": (
        "loss",
        converted("(h * torch.tensor(a * 2)).sum().backward()"),
    ),
    **{
        f"a loss depends on {how}": ("loss", converted(f"(h * {how}).sum().backward()"))
        for how in ("x.new_tensor(a)", "pow(a.mean(), 2)", "unseen.score(of=a)", "max(*a)")
    },
    "a loss depends on each member of an array": (
        "loss",
        converted("for v in a.tolist():\n    (h * v).sum().backward()"),
    ),
    "a handler that would hide the next error": (
        "remains",
        f"h = net(x).exp()\n{SCALED}h.sum().backward()\ng = head(x).exp()\ng += 1\n"
        "try:\n    g.sum().backward()\nexcept RuntimeError:\n    pass",
    ),
    **{
        f"an array that {call} may write": (
            call,
            "import numpy, scipy.linalg\n" + converted(f"{call}\nh.pow(2).sum().backward()"),
        )
        for call in (
            "numpy.median(a, overwrite_input=True)",
            "numpy.median(a, 0, None, True)",
            "scipy.linalg.inv(a, overwrite_a=True)",
        )
    },
    "an array that is written": ("a[0]", converted("a[0] = 0\nh.pow(2).sum().backward()")),
    "a dropout that may do nothing": (
        "`b`",
        aliased("b = h\nh = nn.AlphaDropout(unseen.p)(b)"),
    ),
    "a cached result": (
        "functools.cache",
        "import functools\n@functools.cache\ndef table(n):\n    return torch.ones(n)\n"
        f"h = table(4)\ny = net(x) * h\n{SCALED}y.sum().backward()",
    ),
    "a copy that turns into a view": (
        "h.contiguous()",
        "h = net(x).exp()[:, ::2]\n+ h = h.clone()\nb = h.contiguous()\nh *= 2\n"
        f"h.sum().backward()\n{never('print(b)')}",
    ),
    "an array that is returned": (
        "return",
        "def snapshot(w):\n    - return w.numpy()\n    + return w.detach().numpy()\n"
        "first = snapshot(net.weight)\nnet(x).sum().backward()\nopt.step()",
    ),
    "a second name that a loss reads": (
        "`w`",
        "def penalty(w):\n    - w.fill_diagonal_(0)\n    + with torch.no_grad():\n"
        "    +     w.fill_diagonal_(0)\n    return w.abs().sum()\npenalty(net.weight).backward()",
    ),
    "a zeroing that stops": (
        "opt.step()",
        detached().replace("    opt.zero", "    for _ in range(max(0, 9 - step)): opt.zero"),
    ),
    "a stack of no layers": (
        "`b`",
        aliased("b = h\nh = nn.Sequential(*[nn.Linear(4, 4) for _ in range(unseen.n)])(b)"),
    ),
    "a layer that is removed": (
        "`b`",
        aliased("b, stack = h, nn.Sequential(head)\nh = stack(b)", "del stack[0]; print(b)"),
    ),
    "a manager that hides the error": (
        "handler",
        "import contextlib\n@contextlib.contextmanager\ndef quiet():\n    try:\n        yield\n"
        f"    except RuntimeError:\n        pass\nh = net(x).exp()\n{SCALED}"
        "with quiet():\n    h.sum().backward()",
    ),
    "the second of two managers": (
        "handler",
        "from contextlib import suppress\na, b = suppress(KeyError), suppress(RuntimeError)\n"
        f"h = net(x).exp()\n{SCALED}with a, b:\n    h.sum().backward()",
    ),
    "the second of several results": ("`b`", aliased("a, b = torch.atleast_2d(x, h)")),
    "the start of a sum": ("`b`", aliased("b = sum([], h)")),
    "an alias by keyword": ("`b`", aliased("b = torch.as_tensor(data=h)")),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(DOUBTED)
def test_doubted(cause, text):
    assert_doubted(text, cause)


def test_a_graph_is_never_kept_from_one_update_to_the_next():
    assert_refuted(
        """
        target = net(x).tanh()
        for _ in range(3):
            - (head(x) * target).sum().backward()
            + (head(x) * target).sum().backward(retain_graph=True)
            head_opt.step()
        """
    )


def test_a_part_that_a_counter_brings_in_refutes():
    assert_refuted(
        """
        class Trunk(nn.Module):
            def __init__(self):
                super().__init__()
                self.calls, self.stem, self.late = 0, net, head
            def forward(self, v):
                self.calls += 1
                if self.calls > 50:
                    v = self.late(v)
                return self.stem(v)
        trunk = Trunk()
        """.replace("\n        ", "\n")
        + detached().replace("net(x)", "trunk(x)")
    )
