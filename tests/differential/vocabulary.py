"""Source templates. `{a}` is the tensor at hand and `{b}` another that broadcasts to it.

Nothing here can divide by zero or grow faster than a square, so short programs stay finite.
"""

FULL, HALF, ROW = (4, 4), (2, 4), (4,)

NETWORKS = [
    "nn.Linear(4, 4)",
    "nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))",
    "nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), nn.Linear(4, 4))",
    "nn.Sequential(nn.Linear(4, 4), nn.Sigmoid())",
    "nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 4))",
    "nn.Sequential(nn.Linear(4, 4), nn.ReLU())",
]
OPTIMIZERS = ["SGD({}, lr=0.05)", "SGD({}, lr=0.05, momentum=0.9)", "Adam({}, lr=0.05, eps=0.01)"]

SAVES_NOTHING = ["{a} + {b}", "{a} - 0.5", "-{a}", "{a} * 0.7", "{a}.clone()", "{a}.cumsum(-1)"]
SAVES_OUTPUT = [
    "torch.tanh({a})",
    "{a}.sigmoid()",
    "F.relu({a})",
    "F.softmax({a}, dim=-1)",
    "{a}.tanh().exp()",
]
SAVES_INPUT = [
    "torch.sin({a})",
    "{a} * {b}",
    "{a} ** 2",
    "F.gelu({a})",
    "{a} * weight[0]",
    "{a} @ weight",
    "{a} / ({b}.abs() + 1)",
    "net_a({a})",
    "net_b({a})",
]
OPS = SAVES_OUTPUT + SAVES_INPUT + SAVES_NOTHING

ALIASES = ["{a}", "{a}.detach()", "{a}.view_as({a})", "{a}.float()", "{a}[...]"]
VIEWS = [
    ("{a}[0]", ROW),
    ("{a}[:, 1]", ROW),
    ("{a}[:2]", HALF),
    ("{a}.t()", FULL),
    ("{a}.transpose(0, 1)", FULL),
]
# Torch refuses writes to these, but not to the plain slices that mean the same.
PIECES = [
    ("{a}.chunk(2)[0]", "{a}[:2]", HALF),
    ("{a}.unbind(0)[1]", "{a}[1]", ROW),
    ("torch.split({a}, 2)[1]", "{a}[2:]", HALF),
]

AUGMENTED = ["{a} += {b}", "{a} *= {b}", "{a} -= 0.3", "{a} *= 0.6", "{a} /= {b}.abs() + 1.5"]
INDEXED = [
    "{a}[0] = 0.3",
    "{a}[..., 1] = {b}.mean()",
    "{a}[1] += 0.4",
    "{a}[..., :2] *= 0.6",
    "{a}[..., 0] = {a}[..., 1] * {a}[..., 2]",
    "{a}[{a} > 0.2] = 0.1",
]
METHODS = [
    "{a}.add_({b})",
    "{a}.mul_({b})",
    "{a}.mul_(0.6).add_(0.2)",
    "{a}.clamp_(min=0.3)",
    "{a}.tanh_()",
    "{a} = {a}.sigmoid_()",
    "{a}.copy_({b})",
    "{a}.masked_fill_({b} > 0.2, 0.1)",
]
LAYERS = ["{a} = relu({a})", "{a} = drop({a})", "{a} = F.leaky_relu({a}, 0.2, inplace=True)"]
# A silent write must show in the gradients: a ReLU hides a positive scale, a softmax an even shift.
UNTRACKED = [
    "{a}.data.mul_(-0.6)",
    "{a}.data -= {a}.data.cos()",
    "{a}.data[0] = 0.3",
    "{a}.detach().add_(0.4)",
    "with torch.no_grad():\n    {a} += 0.4",
]
HELPER_WRITES = ["{a} = shift({a}, {b})", "damp({a})"]
WRITES = [AUGMENTED, INDEXED, METHODS, LAYERS, UNTRACKED, HELPER_WRITES]

PARAMETER_WRITES = ["{a} -= 0.2", "{a}.mul_(0.6)", "{a}[0] = 0.3", "{a}.clamp_(-0.1, 0.1)"]
DATA_WRITES = ["{a}.data.mul_(-0.6)", "{a}.data -= {a}.data.cos()", "{a}.data.clamp_(-0.1, 0.1)"]
REFILLS = ["batch.normal_()", "batch.copy_(torch.randn(4, 4))", "batch[:] = torch.randn(4, 4)"]

# `probe` weighs the elements unevenly: a plain sum of a softmax would have no gradient to spoil.
LOSSES = ["({a} * probe).mean()", "({a} - probe).pow(2).mean()", "torch.sin({a} + probe).mean()"]

# Each is written into a program only if the program mentions its name.
HELPERS = {
    "shift": "def shift(t, by):\n    t += by\n    return t",
    "damp": "def damp(t):\n    t.mul_(0.6)",
    "update": "def update(opt, loss):\n    opt.zero_grad()\n    loss.backward()\n    opt.step()",
    "blend": (
        "def blend(net, source):\n"
        "    with torch.no_grad():\n"
        "        for p, q in zip(net.parameters(), source.parameters()):\n"
        "            p.copy_(0.6 * p + 0.3 * q)"
    ),
}
GLOBALS = {
    "probe": "torch.randn(4)",
    "batch": "torch.randn(4, 4)",
    "state": "torch.randn(4, 4)",
    "bank": "torch.randn(4, 4)",
    "memory": "[torch.randn(4, 4)]",
    "total": "0",
    "relu": "nn.ReLU(inplace=True)",
    "drop": "nn.Dropout(0.3, inplace=True)",
    "cached": "net_a(torch.randn(4, 4))",
}
