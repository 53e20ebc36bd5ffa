"""In a program that makes wider tensors, `h + y` must be shown to have the dtype of `h`."""

from textwrap import indent

from proving import assert_doubted, assert_proved, each_case

TRAINER = "# file: train.py\nimport main\ndef train(loss):\n    loss.double().backward()\n"
AUTOCAST = TRAINER + "    torch.autocast('cpu')\n"


def block(body, operand, parts="", around=TRAINER):
    return f"""# alone
def plain(width):
    return nn.Linear(width, width)
class Block(nn.Module):
    def __init__(self, dim, heads, given):
        super().__init__()
        self.fc, self.act, self.norm = nn.Linear(dim, dim), nn.ReLU(), nn.LayerNorm(dim)
        self.side = nn.Sequential(plain(dim), nn.BatchNorm1d(dim))
{indent(parts, " " * 8)}
    def forward(self, x, y):
{indent(body, " " * 8)}
        - h += {operand}
        + h = h + {operand}
        return h
{around}"""


RESIDUAL = "h = self.act(self.fc(x))"
PICKED = "if self.{flag}:\n    {name} = x.clone()\nelse:\n    {name} = y.clone()\n"

PROVED = {
    "the input of the layer": block(RESIDUAL, "x"),
    "a second name for that input": block("same = x\n" + RESIDUAL, "same"),
    "the result of another layer": block(RESIDUAL, "self.side(y)"),
    "two layers' results, under autocast": block(RESIDUAL, "self.side(y)", around=AUTOCAST),
    "two layers' results, with no trainer": block(RESIDUAL, "self.side(y)", around=""),
    "any argument, if nothing makes a wider tensor": block(RESIDUAL, "y", around=""),
    "a factor of a product": block("h = torch.relu(torch.matmul(x, y))", "y"),
    "on either arm": block(f"if self.deep:\n    x = self.fc(x)\n{RESIDUAL}", "x"),
    "a power of a size": block(RESIDUAL, "self.k", "self.k = (dim // heads) ** -0.5", ""),
}

DOUBTED = {
    "another argument": ("`y`", block(RESIDUAL, "y")),
    "the input, under autocast": ("autocast", block(RESIDUAL, "x", around=AUTOCAST)),
    "a norm that autocast widens": (
        "autocast",
        block(RESIDUAL, "self.norm(self.fc(y))", around=AUTOCAST),
    ),
    "an input that is rebound": ("`x`", block(RESIDUAL + "\nx = x * y", "x")),
    "an input that a loop rebinds": ("`x`", block(RESIDUAL + "\nfor x in y:\n    pass", "x")),
    "a layer that one arm skips": (
        "`y`",
        block(f"{RESIDUAL}\nif self.deep:\n    y = self.fc(y)", "y"),
    ),
    "two tests that may disagree": (
        "`b`",
        block(
            PICKED.format(flag="one", name="a")
            + PICKED.format(flag="two", name="b")
            + "h = a.relu()",
            "b",
        ),
    ),
    "a layer that an option removes": (
        "self.side(y)",
        block(RESIDUAL, "self.side(y)", "if given:\n    self.side = nn.Identity()"),
    ),
    "a setting that may be a tensor": ("`self.k`", block(RESIDUAL, "self.k", "self.k = given")),
    "a size that is scaled by one": (
        "`self.k`",
        block(RESIDUAL, "self.k", "self.k = dim\nself.k *= given"),
    ),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(DOUBTED)
def test_doubted(cause, text):
    assert_doubted(text, cause)


def with_relatives(more):
    text = block(RESIDUAL, "self.side(y)").replace("Block(nn.Module)", "Block(Base)")
    base = "# file: base.py\nfrom torch import nn\nclass Base(nn.Module):\n    pass\n"
    other = "# file: other.py\nimport main\nfrom base import Base\nfrom torch import nn\n"
    skip = "    def skip(self):\n        self.side = nn.Identity()\n"
    return text.replace("def plain", "from base import Base\ndef plain") + base + other + more(skip)


def test_a_class_that_only_shares_a_base_has_its_own_layers():
    assert_proved(with_relatives(lambda skip: f"class Other(Base):\n{skip}"))


def test_a_subclass_may_replace_a_layer():
    assert_doubted(with_relatives(lambda skip: f"class Other(main.Block):\n{skip}"), "wider")


def test_a_class_that_is_mixed_in_elsewhere_may_replace_a_layer():
    both = "# file: both.py\nimport main, other\nclass Both(main.Block, other.Other):\n    pass\n"
    assert_doubted(with_relatives(lambda skip: f"class Other(Base):\n{skip}{both}"), "wider")


SPELLINGS = {
    "plain": "block.side = nn.Identity()",
    "spaced": "block . side = nn.Identity()",
    "continued": "block.\\\n        side = nn.Identity()",
    "commented": "(block.  # the shortcut\n        side) = nn.Identity()",
}


@each_case(SPELLINGS)
def test_another_file_may_replace_a_layer_however_it_is_spelt(text):
    assert_doubted(with_relatives(lambda _: f"def skip(block):\n    {text}\n"), "wider")


def cast_back(text):
    return text.replace("+ h = h + y", "+ h = (h + y).to(h.dtype)")


def test_a_cast_back_needs_no_knowledge_of_the_operand():
    assert_proved(cast_back(block(RESIDUAL, "y", around=AUTOCAST)))


def test_a_cast_back_needs_a_tensor():
    body = f"{RESIDUAL}\nif self.empty:\n    h = 0"
    assert_doubted(cast_back(block(body, "y")), "needs a tensor")
