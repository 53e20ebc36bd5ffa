"""A run counts each limit that it meets, and notes each guess that may lose it a graph."""

import pytest
from snippets import interpret

from autofix import limits

SETUP = "import unseen\na = torch.rand(4)\n"
DEPTH = limits.HELPER_DEPTH[False]
HELPERS = "".join(f"def f{n}(v):\n    return f{n + 1}(v)\n" for n in range(DEPTH + 1))
MODULES = """
class Part(nn.Module):
    def forward(self, v):
        return v
class Whole(nn.Module):
    def __init__(self):
        self.part = Part()
    def forward(self, v):
        {}
"""

LIMITS = {
    "the end of the budget": (
        "steps",
        "w = 'abcdefgh'\n[1 for a in w for b in w for c in w for d in w for e in w for f in w]",
    ),
    "recursion": ("depth", "def f(v):\n    return f(v)\nf(a)"),
    "a deep helper": ("depth", HELPERS + MODULES.format("return f0(v)") + "Whole()(a)"),
    "many calls of one module": (
        "modules",
        MODULES.format("self.part(v); " * limits.FOLLOWED_MODULES[False]) + "Whole()(a)",
    ),
}
GUESSES = {
    "an iterator": "next(v for v in [a])",
    "a flag from elsewhere": "if unseen.flag: pass",
    "a full list": f"many = []\nmany += [{'0, ' * 100}] * 4\nmany.append(a)",
    "a long loop": "for i in range(100):\n    pass",
    "an unknown index": "[x, a][int(unseen.number)]",
    "a handler": "try: pass\nexcept: pass",
    "a call out of sight": "unseen.f(a)",
    "a decorator": "@unseen.jit\ndef f(): pass",
    "a tensor's hook": "net(x).register_hook(print)",
    "a module's backward hook": "net.register_full_backward_hook(print)",
    "DDP": "nn.parallel.DistributedDataParallel(net)",
    "accumulation": "import lightning as L\nL.Trainer(devices=1, accumulate_grad_batches=2)",
    "a thread": "from threading import Thread\nThread(target=len, args=(a,))",
    "spawn": "torch.multiprocessing.spawn(max, (a,))",
}


@pytest.mark.parametrize(("limit", "code"), LIMITS.values(), ids=LIMITS)
def test_a_spent_limit_is_counted(limit, code, monkeypatch):
    monkeypatch.setattr(limits, "STEPS", limits.BRIEF_STEPS)
    assert list(interpret(SETUP + code).run.record.spent) == [limit]


@pytest.mark.parametrize("code", GUESSES.values(), ids=GUESSES)
def test_a_guess_is_noted(code):
    assert interpret(SETUP + code).machine.journal.latest_guess


def test_a_plain_update_assumes_nothing():
    code = """
        for _ in range(2):
            opt.zero_grad()
            F.mse_loss(net(x).relu().view(16), x.flatten()).backward()
            opt.step()
    """
    ran = interpret(code)
    assert (len(ran.machine.autograd.backwards), ran.machine.journal.latest_guess) == (2, 0)
