"""A `zero_grad` may be added where it only wipes what a moved pass has left behind."""

from textwrap import indent

from proving import assert_proved, each_case, never, trial_of

from autofix.proof.arguments import first_doubt

UPDATE = """\
{start}
own, other = head(x).mean(), head(net(x)).sum()
{between}
- own.backward()
- head_opt.step()
other.backward()
opt.step()
+ head_opt.zero_grad()
+ own.backward()
+ head_opt.step()
"""
METHODS = """\
class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.g, self.d = nn.Linear(4, 4), nn.Linear(4, 4)
        self.g_opt = torch.optim.SGD(self.g.parameters())
        self.d_opt = torch.optim.SGD(self.d.parameters())
    def losses(self):
        self.g_opt.zero_grad()
        self.d_opt.zero_grad()
        return self.d(x).mean(), self.d(self.g(x)).sum()
    def learn(self, own, other):
        - own.backward()
        - self.d_opt.step()
        other.backward()
        self.g_opt.step()
        + self.d_opt.zero_grad()
        + own.backward()
        + self.d_opt.step()
pair, spare = Pair(), Pair()
for n in range(100):
    own, other = pair.losses()
{between}
    pair.learn(own, other)
"""
BOTH = "opt.zero_grad()\nhead_opt.zero_grad()"


PLACE = "def place(*given):\n    return ({member} for each in given)\n"


def update(between="", start=BOTH, before=""):
    body = indent(UPDATE.format(start=start, between=between), "    ")
    return f"{before}\nfor n in range(100):\n{body}"


def methods(between=""):
    return METHODS.format(between=indent(between, "    "))


PROVED = {
    "both networks are zeroed above": update(),
    "a pass in between trains another network": update(never("net(x).sum().backward()")),
    "a pass in between gets its data from a generator": update(
        never("[y] = place(x); net(y).sum().backward()"), before=PLACE.format(member="each.cpu()")
    ),
    "another method zeroes": methods(),
    "another object learns in between": methods("spare.d(x).sum().backward()"),
}

HELD = {
    "an earlier pass adds to the step": update(never("head(x).sum().backward()")),
    "a helper's pass adds to the step": update(
        never("more()"), before="def more():\n    head(x).sum().backward()"
    ),
    "a property's pass adds to the step": update(
        never("print(extra.size)"),
        before="class Extra:\n    @property\n    def size(self):\n"
        "        head(x).sum().backward()\nextra = Extra()",
    ),
    "a generator's member comes from the network": update(
        never("[y] = place(x); net(y).sum().backward()"), before=PLACE.format(member="head(each)")
    ),
    "a generator runs a pass long after it was made": update(
        never("next(later)"),
        before=PLACE.format(member="head(each).sum().backward()") + "later = place(x)",
    ),
    "a gradient is set by hand": update(never("head.bias.grad = x[0]")),
    "a pass asks for the gradient by name": update(
        never("unseen.loss().backward(inputs=list(head.parameters()))")
    ),
    "gradients accumulate over rounds": update(
        start="opt.zero_grad()\nif n % 2 == 0:\n    head_opt.zero_grad()"
    ),
    "nothing zeroes the network": update(start="opt.zero_grad()"),
    "a later step uses what was left": update() + indent(never("head_opt.step()"), "    "),
    "the caller adds a pass": methods(never("pair.d(x).sum().backward()")),
    "another object was zeroed": methods(never("spare.learn(*pair.losses())")),
    "the optimizer is replaced": methods(never("pair.d_opt = spare.d_opt")),
    "one caller does not zero": methods() + never("pair.learn(pair.d(x).sum(), x.sum())"),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(HELD)
def test_the_source_alone_gives_a_doubt(text):
    assert "gradients" in first_doubt(trial_of(text).subject).text
