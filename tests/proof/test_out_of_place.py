"""`h += y` may become `h = h + y` only if nothing else holds `h`, and its dtype and layout stay."""

from proving import assert_doubted, assert_proved, assert_refuted, each_case, never


def scaled(before="", after=""):
    return f"h = net(x).sigmoid()\n{before}\n- h *= 2\n+ h = h * 2\n{after}\nh.sum().backward()"


def added(operand, before=""):
    return f"h = net(x).relu()\n{before}\n- h += {operand}\n+ h = h + {operand}\nh.sum().backward()"


HELPER = "def double(v):\n    - v *= 2\n    + v = v * 2\n    return v\n"
ALONE = """# alone
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
    def forward(self, x):
        h = self.layer(x).relu()
        - h {operator}= {operand}
        + h = h {operator} {operand}
        return h
"""
HANDLED = """
import os
h = net(x).sigmoid()
- h *= 2
+ h = h * 2
try:
    h.sum().backward()
except Exception:
    {handler}
"""

OUTPUT = """
from transformers import BertConfig, BertModel
class Router(nn.Module):
    def __init__(self):
        super().__init__()
        self.bert = BertModel(BertConfig())
    def forward(self, ids):
        out = self.bert(ids)
        h = out.pooler_output
        y = net(h.float())
        - h *= 2
        + h = h * 2
        return y
Router()(torch.zeros(1, 4).long()).sum().backward()
"""
PROVED = {
    "a field of a model's output": OUTPUT,
    "a fresh local": scaled(),
    "an operand of the same dtype": added("x"),
    "a method": "h = net(x).exp()\n- h.clamp_(0, 1)\n+ h = h.clamp(0, 1)\nh.sum().backward()",
    "an earlier reader": scaled("print(h.mean(), len(h))"),
    "an array that has no name": scaled("print(h.detach().numpy())"),
    "a container that is not read again": scaled("kept = {}\nkept[0] = h"),
    "an operand that is narrower": added("(x if net else x.long())"),
    "a tensor from a caller, in a program with one dtype": ALONE.format(operator="+", operand="x"),
    "one of numpy's scalars": added("numpy.sqrt(len(x))", "import numpy"),
    "a clone is no alias": scaled("old = h.clone()", "print(old)"),
    "an alias that is dead": scaled("row = h[0]\nprint(row)"),
    "an alias that is rebound": scaled("row = h[0]", "row = x\nprint(row)"),
    "an alias that is deleted": scaled("row = h[0]\ndel row"),
    "an alias that both arms rebind": scaled(
        "old = h\nif net:\n    old = x\nelse:\n    old = None", "print(old)"
    ),
    "one chunk of several": "a, b = net(x).chunk(2)\n- a *= 2\n+ a = a * 2\n"
    "(a + b).sum().backward()",
    "an alias whose shape alone is used": scaled("row = h[0]", "print(row.shape)"),
    "a function that only reads": scaled("def size(v):\n    return v.abs().sum()\nsize(h)"),
    "a helper whose callers give the tensor up": HELPER
    + "double(net(x).sigmoid()).sum().backward()",
    "a number, with no caller in sight": ALONE.format(operator="*", operand="2"),
    "a handler that ends the process": HANDLED.format(handler="os._exit(1)"),
    "an accumulator in a loop": """
        total = net(x).sigmoid()
        for _ in range(9):
            - total *= 2
            + total = total * 2
        total.sum().backward()
    """,
}

REFUTED = {
    "a second name": scaled("old = h", "print(old)"),
    "a view": scaled("row = h[0]", "print(row)"),
    "a list": scaled("kept = [h]", "print(kept)"),
    "the seed of the pass": scaled("seed = h.detach()", "net(x).backward(seed)\nopt.step()"),
    "the caller's name": HELPER + "h = net(x).sigmoid()\ndouble(h)\nh.sum().backward()",
    "another operator": scaled().replace("h * 2", "h + 2"),
    "a wider operand": added("x.double()"),
    "rebinding inside a closure": """
        h = net(x).sigmoid()
        def double():
            - h.mul_(2)
            + h = h.mul(2)
        double()
        h.sum().backward()
    """,
    "a property with no setter": """
        class Box:
            @property
            def h(self):
                return h
        h, box = net(x).sigmoid(), Box()
        - box.h.mul_(2)
        + box.h = box.h.mul(2)
        h.sum().backward()
    """,
    "the bug stays": scaled("h += 1"),
}

DOUBTED = {
    "a model's output that is read again": (
        "`out`",
        OUTPUT.replace("return y", "return y + out[1]"),
    ),
    "a reader in a handler": ("`old`", scaled("old = h", never("print(old)"))),
    "an alias made in a handler": ("`old`", scaled("old = x\n" + never("old = h"), "print(old)")),
    "a reshape that may be a view": ("`flat`", scaled("flat = h.t().reshape(4, 4)", "print(flat)")),
    "an index that may be a number": ("`row`", scaled("row = h[unseen.n]", "print(row)")),
    "the builtin max": ("`top`", scaled("top = max(h[0, 0], h[0, 1])", "print(top)")),
    "dropout that may do nothing": ("`d`", scaled("d = F.dropout(h, unseen.p)", "print(d)")),
    "a reader in the next round": (
        "`old`",
        """
        old = x
        for _ in range(9):
            try:
                pass
            except OSError:
                print(old)
            h = old = net(x).sigmoid()
            - h *= 2
            + h = h * 2
            h.sum().backward()
        """,
    ),
    "an alias from unpacking": ("`a`", scaled("a, *b = h[0], x", never("print(a)"))),
    "a comprehension of its rows": ("`r`", scaled("r = [v for v in h[:2]]", never("print(r)"))),
    "a tuple that a test indexes": ("`g`", scaled("g = (x, h)[len(x) > 9]", never("print(g)"))),
    "a key like an index": (
        "`d`",
        scaled("d = {}\nd['h', None] = h", never("print(d['h', None])")),
    ),
    "a generator that runs later": (
        "may hold",
        scaled("a = h\nlater = (a.sum() for _ in x)", never("print(sum(later))")),
    ),
    "an operand from a file": ("torch.load", added("torch.load('prior.pt')")),
    "an operand that numpy has widened": (
        "linspace",
        added("y", "import numpy\ny = x * numpy.linspace(1, 2, 4)"),
    ),
    "a batch of Python's floats": (
        "DataLoader",
        "class Rows:\n    def __getitem__(self, i):\n        return 1 / (i + 1)\n"
        + added("y", "y = next(iter(torch.utils.data.DataLoader(Rows())))"),
    ),
    "a batch from a list of records": (
        "DataLoader",
        added("y", "y = next(iter(torch.utils.data.DataLoader([{'w': 0.5}])))['w']"),
    ),
    "a function that the types module builds": (
        "`old`",
        scaled(
            "import types\nsame = types.FunctionType((lambda t: t).__code__, {})\n"
            "old = np.asarray(same(h).detach().float())",
            "print(old)",
        ),
    ),
    "a walrus": ("`old`", scaled("print(old := h)", never("print(old)"))),
    "one arm of a conditional": ("`old`", scaled("old = x if net else h", "print(old)")),
    "one arm of an if": ("`old`", scaled("old = x\nif not net:\n    old = h", "print(old)")),
    "a loop that is left early": (
        "`old`",
        scaled(
            "while net:\n    old = h\n    if not net:\n        break\n    old = x", "print(old)"
        ),
    ),
    "a block that an error may leave": (
        "`old`",
        scaled("with unseen.suppress(OSError):\n    old = h\n    old = x", "print(old)"),
    ),
    "a finally block": ("`old`", scaled("old = h", "try:\n    pass\nfinally:\n    len(old)")),
    "a pattern that captures it": ("main.py:10", scaled("match h:\n    case old:\n        pass")),
    "an item of a container": ("`kept`", scaled("kept = {}\nkept[0] = h", never("print(kept)"))),
    "unseen code is given it": ("unseen.keep(h)", scaled("unseen.keep(h)")),
    "an array on its memory": ("`v`", scaled("v = h.detach().numpy()", "print(v)")),
    "retain_grad": ("h.retain_grad()", scaled("h.retain_grad()")),
    "an attribute holds it": ("opt.last = h", scaled("opt.last = h")),
    "a function keeps it": ("opt.last = v", scaled("def note(v):\n    opt.last = v\nnote(h)")),
    "a closure holds it": ("h = net(x).sigmoid()", scaled("show = lambda: print(h)")),
    "locals()": ("`old`", scaled("old = h", never("print(locals())"))),
    "a forward hook that never ran": (
        "register_forward_hook",
        """
        act = nn.Sigmoid()
        def watch(kept):
            act.register_forward_hook(lambda m, i, o: kept.append(o))
        def step():
            h = act(net(x))
            - h *= 2
            + h = h * 2
            h.sum().backward()
        step()
        """,
    ),
    "a caller that never ran": (
        "`x`",
        HELPER + "double(net(x).sigmoid()).sum().backward()\n" + never("double(x); print(x)"),
    ),
    "a global": (
        "`kept`",
        """
        def step():
            h = kept
            - h *= 2
            + h = h * 2
            h.sum().backward()
        kept = net(x).sigmoid()
        step()
        """,
    ),
    "an operand that waits in the same expression": (
        "may be the overwritten tensor",
        """
        h = net(x).sigmoid()
        - y = [h, h.mul_(2)][1]
        + y = [h, h.mul(2)][1]
        y.sum().backward()
        """,
    ),
    "the gradient of a leaf that is rebound": (
        "`w.grad`",
        """
        w = torch.zeros(4, 4, requires_grad=True)
        - w += net(x)
        + w = w + net(x)
        w.sum().backward()
        print(w.grad)
        """,
    ),
    "strides that may change": (
        "`masked_fill`",
        """
        h = net(x).sigmoid().t()
        - h.masked_fill_(x > 0, 0)
        + h = h.masked_fill(x > 0, 0)
        h.sum().backward()
        """,
    ),
    "an operator that the table does not know": (
        "dtype",
        "i = torch.zeros(2).long()\ny = net(x)[i]\n- i <<= 1\n+ i = i << 1\ny.sum().backward()",
    ),
    "an operand from out of sight": ("`y`", added("y", "y = torch.as_tensor(unseen.y)")),
    "an operand's other arm": ("x.double()", added("(x if net else x.double())")),
    "an operand bound in a handler": (
        "x.double()",
        added("y", "y = x\n" + never("y = x.double()")),
    ),
    "autocast somewhere": ("torch.autocast", added("x", never("torch.autocast('cpu')"))),
    "a handler that hides the error": (
        "may catch this error",
        """
        h = net(x).sigmoid()
        - h *= 2
        + h = h * 2
        try:
            h.sum().backward()
        except RuntimeError:
            pass
        """,
    ),
    "a handler that only sometimes ends the process": (
        "may catch this error",
        HANDLED.format(handler="if unseen.flag: os._exit(1)"),
    ),
    "a decorator that may compile": (
        "unseen.kernel",
        """
        @unseen.kernel
        def step():
            h = net(x).sigmoid()
            - h *= 2
            + h = h * 2
            h.sum().backward()
        step()
        """,
    ),
    "an edit of no known kind": ("caller or branch", scaled().replace("h * 2", "torch.mul(h, 2)")),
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
