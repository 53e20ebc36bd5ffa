"""Every guess and every spent limit is recorded, with its place and the storage it concerns."""

import pytest
from snippets import code_at, interpret

from autofix import limits
from autofix.domain.assumptions import Gap

SETUP = "import unseen\na, bystander = torch.rand(4), torch.rand(4)\n"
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

# The gap, the program, the code that is named, and the tensor that it concerns.
CASES = {
    "the end of the budget": (
        Gap.STEP_LIMIT,
        "w = 'abcdefgh'\n[1 for a in w for b in w for c in w for d in w for e in w for f in w]",
        "w",
        None,
    ),
    "an iterator": (Gap.ITERATOR, "next(v for v in [a])", "next(v for v in [a])", None),
    "a flag from elsewhere": (Gap.UNSEEN_FLAG, "if unseen.flag: pass", "unseen.flag", None),
    "recursion": (Gap.DEPTH_LIMIT, "def f(v):\n    return f(v)\nf(a)", "f(v)", "a"),
    "a deep helper": (
        Gap.HELPER_LIMIT,
        HELPERS + MODULES.format("return f0(v)") + "Whole()(a)",
        f"f{DEPTH}(v)",
        "a",
    ),
    "many calls of one module": (
        Gap.MODULE_LIMIT,
        MODULES.format("self.part(v); " * limits.FOLLOWED_MODULES[False]) + "Whole()(a)",
        "self.part(v)",
        None,
    ),
    "a full list": (
        Gap.SIZE_LIMIT,
        f"many = []\nmany += [{'0, ' * 100}] * 4\nmany.append(a)",
        "many.append(a)",
        "a",
    ),
    "a long loop that builds layers": (
        Gap.SHORT_SAMPLE,
        "layers = [nn.Linear(4, 4) for _ in range(6)]",
        "range(6)",
        None,
    ),
    "a long loop": (Gap.SHORT_LOOP, "for i in range(100):\n    pass", "range(100)", None),
    "a reshape of a slice": (
        Gap.MAYBE_VIEW,
        "a[None][:, 1:].reshape(3)",
        "a[None][:, 1:].reshape(3)",
        "a",
    ),
    "numpy()": (Gap.NUMPY_ALIAS, "a.numpy()", "a.numpy()", "a"),
    "from_numpy": (
        Gap.NUMPY_ALIAS,
        "b = torch.from_numpy(unseen.array)",
        "torch.from_numpy(unseen.array)",
        "b",
    ),
    "+= on an unknown": (Gap.MAYBE_WRITE, "b = c = unseen.f()\nb += 1", "b += 1", "c"),
    "an item of an unknown": (Gap.MAYBE_WRITE, "b = unseen.f()\nb[0] = 1", "b[0]", "b"),
    "an unknown index": (Gap.PICKED_MEMBER, "[x, a][unseen.f()]", "[x, a][unseen.f()]", "a"),
    "an unknown key": (Gap.PICKED_MEMBER, "{1: a}[unseen.f()]", "{1: a}[unseen.f()]", "a"),
    "a handler": (Gap.SKIPPED_HANDLER, "try: pass\nexcept: pass", "try: pass\nexcept: pass", None),
    "an argument": (Gap.UNSEEN_CALL, "unseen.f(a)", "unseen.f(a)", "a"),
    "a member of an argument": (
        Gap.UNSEEN_CALL,
        "unseen.f(k={1: [a]})",
        "unseen.f(k={1: [a]})",
        "a",
    ),
    "what a callback names": (Gap.UNSEEN_CALL, "unseen.f(lambda: a)", "unseen.f(lambda: a)", "a"),
    "a module's weight": (Gap.UNSEEN_CALL, "w = net.weight\nunseen.f(net)", "unseen.f(net)", "w"),
    "an optimizer's weight": (Gap.UNSEEN_CALL, "w = net.bias\nunseen.f(opt)", "unseen.f(opt)", "w"),
    "a module out of sight": (
        Gap.UNSEEN_MODULE,
        "model = unseen.Model()\nmodel.parameters()\nmodel(a)",
        "model(a)",
        "a",
    ),
    "an optimizer out of sight": (
        Gap.UNSEEN_OPTIMIZER,
        "w = net.weight\nunseen.Lion([w])",
        "unseen.Lion([w])",
        "w",
    ),
    "a step on unknown parameters": (Gap.UNSEEN_STEP, "o = unseen.f()\no.step()", "o.step()", "o"),
    "a decorator": (Gap.UNSEEN_DECORATOR, "@unseen.jit\ndef f(): pass", "unseen.jit", None),
    "a context manager": (Gap.UNSEEN_MANAGER, "with unseen.f() as c: pass", "unseen.f()", "c"),
    "a tensor's hook": (
        Gap.GRADIENT_HOOK,
        "h = net(x)\nh.register_hook(print)",
        "h.register_hook(print)",
        "h",
    ),
    "retain_grad": (Gap.GRADIENT_HOOK, "h = net(x)\nh.retain_grad()", "h.retain_grad()", "h"),
    "a module's backward hook": (
        Gap.GRADIENT_HOOK,
        "w = net.weight\nnet.register_full_backward_hook(print)",
        "net.register_full_backward_hook(print)",
        "w",
    ),
    "an optimizer's hook": (
        Gap.GRADIENT_HOOK,
        "w = net.weight\nopt.register_step_pre_hook(print)",
        "opt.register_step_pre_hook(print)",
        "w",
    ),
    "DDP": (
        Gap.DISTRIBUTED,
        "w = net.weight\nnn.parallel.DistributedDataParallel(net)",
        "nn.parallel.DistributedDataParallel(net)",
        "w",
    ),
    "accumulation": (
        Gap.CONDITIONAL_STEPS,
        "import lightning as L\nL.Trainer(accumulate_grad_batches=2)",
        "L.Trainer(accumulate_grad_batches=2)",
        None,
    ),
    "a thread": (
        Gap.CONCURRENCY,
        "from threading import Thread\nThread(target=len, args=(a,))",
        "Thread(target=len, args=(a,))",
        "a",
    ),
    "spawn": (
        Gap.CONCURRENCY,
        "torch.multiprocessing.spawn(max, (a,))",
        "torch.multiprocessing.spawn(max, (a,))",
        "a",
    ),
}


def test_every_gap_has_a_case():
    assert {case[0] for case in CASES.values()} == set(Gap)


@pytest.mark.parametrize(("gap", "code", "place", "tensor"), CASES.values(), ids=CASES)
def test_the_gap_is_recorded(gap, code, place, tensor, monkeypatch):
    monkeypatch.setattr(limits, "STEPS", limits.BRIEF_STEPS)
    ran = interpret(SETUP + code)
    assumption = ran.assumed(gap)[0]
    assert code_at(assumption.point) == place
    assert ran["bystander"].storage not in assumption.storages
    assert tensor is None or ran[tensor].storage in assumption.storages


def test_a_plain_update_assumes_nothing():
    code = """
        for _ in range(2):
            opt.zero_grad()
            F.mse_loss(net(x).relu().view(16), x.flatten()).backward()
            opt.step()
    """
    ran = interpret(code)
    assert (len(ran.machine.autograd.backwards), ran.machine.log.assumptions) == (2, [])
