"""What a program defines before it trains. Each entry is written only if its name is used."""

MODULES = [
    *["argparse", "collections", "contextlib", "copy", "dataclasses", "functools", "heapq"],
    *["itertools", "json", "operator", "os", "queue", "types", "weakref", "zlib"],
]
IMPORTS = {
    **{name: f"import {name}" for name in MODULES},
    "np": "import numpy as np",
    "torch": "import torch",
    "nn": "import torch.nn as nn",
    "F": "import torch.nn.functional as F",
}


def function(name: str, forward: str, *backward: str) -> str:
    """A custom autograd Function of the tensor `t`."""
    body = "\n        ".join(backward)
    return f"""\
class {name}(torch.autograd.Function):
    @staticmethod
    def forward(ctx, t):
        {forward}

    @staticmethod
    def backward(ctx, grad):
        {body}"""


# These stand at the top of the file, so they may use each other but nothing from OBJECTS.
HELPERS = {
    "same": "def same(t):\n    return t",
    "kept": "kept = []",
    "remember": "def remember(t):\n    kept.append(t)\n    return t",
    "capped": "def capped(t):\n    if t.abs().max() > 1000:\n        return t / 2\n    return t",
    "shift": "def shift(t, by):\n    t += by\n    return t",
    "damp": "def damp(t):\n    t.mul_(0.6)",
    "update": "def update(opt, loss):\n    opt.zero_grad()\n    loss.backward()\n    opt.step()",
    "blend": """\
def blend(net, source):
    with torch.no_grad():
        for p, q in zip(net.parameters(), source.parameters()):
            p.copy_(0.6 * p + 0.3 * q)""",
    "blend_data": """\
def blend_data(net, source):
    for p, q in zip(net.parameters(), source.parameters()):
        p.data.copy_(0.6 * p.data + 0.3 * q.data)""",
    "state_size": """\
def state_size(opt):
    return sum(t.abs().sum().item() for state in opt.state.values() for t in state.values())""",
    "DataSGD": """\
class DataSGD(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, dict(lr=lr))

    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    p.data.add_(p.grad, alpha=-group["lr"])""",
    "Noisy": function("Noisy", "return t * 1", "return grad + 0.1 * torch.randn_like(grad)"),
    "passes": "passes = []",
    "Drifting": function(
        "Drifting", "return t * 1", "passes.append(1)", "return grad / len(passes)"
    ),
    "Doubling": function("Doubling", "return t * 2", "return grad * 2"),
    "Popping": function(
        "Popping", "ctx.factors = [2]\n        return t * 2", "return grad * ctx.factors.pop()"
    ),
    "Overwriting": function(
        "Overwriting",
        "ctx.slope = t.cos()\n        return t.sin()",
        "return ctx.slope.mul_(grad).clone()",
    ),
    "compiled": '@torch.compile(backend="aot_eager")\ndef compiled(t):\n    return t.tanh().sin()',
    "Apply": """\
class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, t):
        return self.function.apply(t)""",
    "Stack": """\
class Stack(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Linear(4, 4) for _ in range(depth)])

    def forward(self, t):
        for block in self.blocks:
            t = t + 0.3 * torch.tanh(block(t))
        return t""",
    "gradient_size": """\
def gradient_size(net):
    return sum(p.grad.abs().sum().item() for p in net.parameters() if p.grad is not None)""",
    "weight_size": """\
def weight_size(net):
    return sum(p.abs().sum().item() for p in net.parameters())""",
    "make_cell": """\
def make_cell():
    held = None

    def put(t):
        nonlocal held
        held = t

    def get():
        return held

    return put, get""",
    "echo": "def echo(t):\n    while True:\n        yield t",
    "made": """\
made = {}
exec("def relay(t): return t\\ndef call(f): f()\\ndef stash(t): global last; last = t", made)""",
    "rebuilt": "rebuilt = types.FunctionType((lambda t: t).__code__, {})",
    "dispatched": "@functools.singledispatch\ndef dispatched(t):\n    return t",
    "cached": "@functools.lru_cache(maxsize=1)\ndef cached(t):\n    return t",
    "Pair": 'Pair = collections.namedtuple("Pair", "value other")',
    "Frozen": "@dataclasses.dataclass(frozen=True)\nclass Frozen:\n    value: torch.Tensor",
    "Box": """\
class Box:
    def keep(self, t):
        self.value = t
        return t""",
    "Sealed": """\
class Sealed:
    def __init__(self, t):
        self._value = t

    @property
    def value(self):
        return self._value""",
    "Counted": """\
class Counted:
    def __init__(self, t):
        self.__dict__.update(value=t, sets=0)

    def __setattr__(self, name, t):
        self.__dict__.update({name: t, "sets": self.sets + 1})""",
    "Proxy": """\
class Proxy:
    def __init__(self, **fields):
        self.fields = fields

    def __getattr__(self, name):
        return self.fields[name]""",
    "Tap": """\
class Tap(nn.Module):
    def forward(self, t):
        self.last = t
        return t""",
    "Tracker": """\
class Tracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("level", torch.zeros(()))

    def forward(self, t):
        self.level.mul_(0.5).add_(t.detach().mean())
        return t + self.level""",
    "Gate": """\
class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, t):
        out = torch.sigmoid(self.layer(t))
        return out""",
}

OBJECTS = {
    "probe": "torch.randn(4)",
    "batch": "torch.randn(4, 4)",
    "array": "np.linspace(-1, 1, 16, dtype=np.float32).reshape(4, 4)",
    "state": "torch.randn(4, 4)",
    "weight": "nn.Parameter(torch.randn(4, 4) * 0.5)",
    "relu": "nn.ReLU(inplace=True)",
    "leaky": "nn.LeakyReLU(0.2, inplace=True)",
    "drop": "nn.Dropout(0.3, inplace=True)",
    "idle_drop": "nn.Dropout(0.3).eval()",
    "identity": "nn.Identity()",
    "norm": "nn.BatchNorm1d(4)",
    "tap": "Tap()",
    "box": "Box()",
    "tracker": "Tracker()",
    "spare": "copy.deepcopy(net_a)",
    "seen": "{}",
    "log": "[]",
    "count": "0",
    "warm": "False",
    "history": "[]",
    "pending": "list(range(-90, 10))",
    "phases": "itertools.chain([False] * 6, itertools.repeat(True))",
    "agenda": "[[0] for _ in range(90)] + [[] for _ in range(6)]",
    "ticks": "itertools.count()",
    "settings": """json.loads('{"extra": true, "plain": false}')""",
    "parser": 'argparse.ArgumentParser()\nparser.add_argument("--extra", action="store_true")',
    "args": 'parser.parse_args("--extra".split())',
}

# What ends each round, for the objects that count rounds.
COUNTERS = {"count": "count += 1", "warm": "warm = step > 4", "history": "history.append(step)"}
