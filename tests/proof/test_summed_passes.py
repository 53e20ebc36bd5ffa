"""Losses may be backpropagated together or apart, if nothing can tell the difference."""

from textwrap import indent

from proving import assert_proved, assert_refuted, each_case, never, trial_of

from autofix.proof.prover import doubt_of


def joined(between="pass", above="pass", first="a"):
    return f"""\
{above}
z = net(x).tanh()
a, b = z.sum(), z.pow(2).mean()
- {first}.backward()
{between}
- b.backward()
+ ({first} + b).backward()
opt.step()
"""


def gathered(after="pass", name="losses"):
    return f"""\
z = net(x).tanh()
+ {name} = []
for power in (1, 2):
    loss = z.pow(power).mean()
    - loss.backward()
    + {name}.append(loss)
{indent(after, "    ")}
+ torch.autograd.backward({name})
opt.step()
"""


def split(inside="pass", below="pass", above="pass", whole="total", share="loss"):
    return f"""\
{above}
start, count = {{k: v.clone() for k, v in net.state_dict().items()}}, 2
total = 0
+ opt.zero_grad()
for task in (1, 2):
    loss = net(net(x * task)).pow(2).mean()
    total += loss
    + {share}.backward()
    net.load_state_dict(start)
{indent(inside, "    ")}
- opt.zero_grad()
{below}
- {whole}.backward()
opt.step()
"""


def function(*lines):
    return (
        "class Own(torch.autograd.Function):\n"
        "    @staticmethod\n    def forward(ctx, v):\n        ctx.mask = v > 0\n        return v\n"
        "    @staticmethod\n    def backward(ctx, grad):\n" + indent("\n".join(lines), " " * 8)
    )


PROVED = {
    "two passes": joined("print(a.item())"),
    "a weighted loss": joined(first="(0.5 * a)"),
    "a compiler": joined(above="head = torch.compile(head)"),
    "a backward that drops its context": joined(
        above=function("result = -grad * ctx.mask", "del ctx.mask", "return result, None")
    ),
    "the passes of a loop": gathered("print(loss.item())"),
    "a running sum": split("print(total.item())"),
    "a mean in the pass": split(whole="(total / count)", share="(loss / count)"),
    "a mean above the pass": split(below="total /= count", share="(loss / count)"),
}

REFUTED = {
    "a clip between": joined("nn.utils.clip_grad_norm_(net.parameters(), 1)"),
    "a mean whose count is dropped": split(below="total /= count"),
}

DOUBTED = {
    "a zero_grad between": ("opt.zero_grad()", joined(never("opt.zero_grad()"))),
    "a read between": ("net.bias.grad", joined(never("print(net.bias.grad)"))),
    "the loss is rebound": ("same variable", joined(never("a = b"))),
    "the loss is written": ("a.mul_(2)", joined(never("a.mul_(2)"))),
    "an input is written unnoticed": ("x.data.zero_()", joined(never("x.data.zero_()"))),
    "the network is frozen": ("requires_grad_", joined(never("net.requires_grad_(False)"))),
    "a hook": ("register_hook", joined(above=never("net.bias.register_hook(torch.sign)"))),
    "a backward that clips": ("clamp", joined(above=function("return grad.clamp(-1, 1)"))),
    "a backward that squares": ("grad * grad", joined(above=function("return grad * grad"))),
    "a backward that adds": ("grad + 1", joined(above=function("return grad + 1"))),
    "a backward that ignores it": ("ctx.mask", joined(above=function("return ctx.mask"))),
    "a backward that divides by it": (
        "grad / size",
        joined(above=function("size = grad.sum()", "return grad / size")),
    ),
    "a backward that branches on it": (
        "custom `backward`",
        joined(above=function("if grad.sum() > 0:", "    return grad", "return -grad")),
    ),
    "a backward with noise": (
        "torch.rand",
        joined(above=function("return grad * torch.rand(4)")),
    ),
    "a backward that keeps it": (
        "ctx.last",
        joined(above=function("ctx.last = grad", "return grad")),
    ),
    "a backward reads a variable that changes between": (
        "same variable",
        joined(never("scale = 2"), "scale = 1\n" + function("return -scale * grad")),
    ),
    "a backward reads a class's field that changes between": (
        "Own.scale",
        joined(never("Own.scale = 2"), function("return -Own.scale * grad")),
    ),
    "a backward reads a variable that the loop changes": (
        "same variable",
        function("return -scale * grad") + "\n" + gathered("scale = power"),
    ),
    "a backward reads a variable that changes after the loop": (
        "same variable",
        split(below="scale = 2", above=function("return -scale * grad")),
    ),
    "a term may be a constant": (
        "may have no graph",
        split().replace(
            "    total += loss",
            "    if task > 2:\n        loss = torch.tensor(0.0)\n    total += loss",
        ),
    ),
    "the terms may share a graph": ("share the graph", split(above=never("x = head(x)"))),
    "a step in the loop": ("opt.step()", gathered(never("opt.step()"))),
    "a gathered loss is written": ("loss *= 2", gathered(never("loss *= 2"))),
    "the list's name is taken": ("caller or branch", gathered(name="head")),
    "the loop zeroes": ("net.zero_grad()", split(never("net.zero_grad()"))),
    "the loop has a pass": ("not be zeroed", split(never("net(x).sum().backward()"))),
    "the sum starts anew": ("total = 0", split(never("total = 0"))),
    "the sum is written": ("total.mul_(2)", split(below=never("total.mul_(2)"))),
    "a function changes the sum": (
        "total = 0",
        split(never("drop()"), above="def drop():\n    global total\n    total = 0"),
    ),
    "the loop changes the count": (
        "same variable",
        split(never("count += 1"), whole="(total / count)", share="(loss / count)"),
    ),
    "the loop changes the optimizer": ("same variable", split(never("opt = head_opt"))),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(REFUTED)
def test_refuted(text):
    assert_refuted(text)


@each_case(DOUBTED)
def test_doubted_with_no_help_from_a_run(cause, text):
    assert cause in (doubt_of(trial_of(text)) or "")
