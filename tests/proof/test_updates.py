"""Moves, detaches, `inputs=` and `retain_graph` must give each step the same gradients."""

from textwrap import indent

from proving import assert_doubted, assert_proved, assert_refuted, each_case, never

from autofix import limits

MOVE = """\
own, other = head(x).mean(), head(net(x)).sum()
head_opt.zero_grad()
own.backward()
- head_opt.step()
{between}
opt.zero_grad()
- other.backward()
+ other.backward(inputs=list(net.parameters()))
+ head_opt.step()
opt.step()
"""
DETACH = """\
z = net(x).tanh()
opt.zero_grad()
z.sum().backward()
opt.step()
head_opt.zero_grad()
- head(z).sum().backward()
+ head(z.detach()).sum().backward()
head_opt.step()
"""
RETAIN = """\
z = net(x).tanh()
opt.zero_grad()
- z.sum().backward()
+ z.sum().backward(retain_graph=True)
z.mean().backward()
opt.step()
"""
LATER = """\
y = head(net(x))
- nn.init.normal_(head.weight)
{between}
opt.zero_grad()
y.sum().backward()
+ nn.init.normal_(head.weight)
opt.step()
head_opt.step()
"""
SKIP = "if unseen.skip():\n    continue"
ENDLESS = "w = 'abcdefgh'\n[1 for a in w for b in w for c in w for d in w for e in w for f in w]"
DDP = "net = nn.parallel.DistributedDataParallel(net)\n"


def loop(body, before="", after=""):
    return f"{before}\nfor n in range(100):\n{indent(body, '    ')}\n{after}"


def moved(between="", before="", after=""):
    return loop(MOVE.format(between=between), before, after)


def detached(before="", after="", inside=""):
    return loop(DETACH + inside, before, after)


PROVED = {
    "a step moves below a pass that is confined": moved(),
    "a write moves below the pass": loop(LATER.format(between="")),
    "past a line that only logs a loss": moved("print(own.item())"),
    "a detach of a gradient that is cleared unused": detached(),
    "both arms of an option agree": detached(inside="if unseen.verbose():\n    print(z.mean())"),
    "unseen code that is given a number": detached(inside="unseen.log(z.mean().item())"),
    "a program too long to run": detached(after=ENDLESS),
    "many options": detached(
        "mode = 0", inside="".join(f"if mode == {n}:\n    print(z)\n" for n in range(1, 26))
    ),
    "recursion": detached("def f(net):\n    f(net)\nf(x)"),
    "an optimizer that never steps": detached("spare = [torch.optim.Adam(net.parameters())]"),
    "other gradients are cleared sometimes": detached(
        inside="if unseen.clears():\n    head.zero_grad()"
    ),
    "past a check that ends the program": moved("assert unseen.finite(x)"),
    "a pass for each head": """
        heads, z = nn.ModuleDict({"a": head, "b": nn.Linear(4, 4)}), net(x).tanh()
        for name, each in heads.items():
            - each(z).sum().backward()
            + each(z).sum().backward(retain_graph=True)
        opt.step()
    """,
    "retain_graph within one update": loop(RETAIN),
    "a detach of a factor whose own network is zeroed before its step": """
        for n in range(100):
            advantage = head(head(x))
            head_opt.zero_grad()
            advantage.pow(2).sum().backward(retain_graph=True)
            head_opt.step()
            opt.zero_grad()
            - (net(x) * advantage).sum().backward()
            + (net(x) * advantage.detach()).sum().backward()
            opt.step()
        """,
    "retain_graph, whatever hooks there are": loop(RETAIN, "net.bias.register_hook(print)"),
    "a detach before numpy()": "- print(net(x).numpy())\n+ print(net(x).detach().numpy())\n"
    "net(x).sum().backward()",
    "a renamed argument": (
        "- net(x).sum().backward(retain_variables=True)\n+ net(x).sum().backward(retain_graph=True)"
    ),
}

REFUTED = {
    "a write that no forward pass would see": loop(
        LATER.format(between="") + "nn.init.zeros_(head.weight)"
    ),
    "a step in a handler": detached(inside=never("opt.step()")),
    "the step moves, and the pass is not confined": moved().replace(
        "inputs=list(net.parameters())", ""
    ),
    "the pass is confined to the wrong network": moved().replace("list(net.", "list(head."),
    "a reader of the weights is passed": moved("print(head.weight)"),
    "a scheduler is passed": moved(
        "rates.step()", "rates = torch.optim.lr_scheduler.StepLR(head_opt, 1)"
    ),
    "a change of the rate is passed": moved("head_opt.param_groups[0]['lr'] *= 0.5"),
    "a detach of a gradient that is used": detached().replace("    opt.zero_grad()\n", ""),
    "a detach of a gradient that is printed": detached(inside="print(net.weight.grad)"),
    "a detach of a retained gradient": detached(inside="print(z.grad)").replace(
        "    opt.zero_grad()", "    z.retain_grad()\n    opt.zero_grad()"
    ),
    ".data for a clone": "h = net(x).exp()\n- h += 1\n+ h.data += 1\nh.sum().backward()",
    "another file trains through the edited function": """
        def features(z):
            - return head(z)
            + return head(z.detach())
        for n in range(100):
            z = net(x).tanh()
            opt.zero_grad()
            z.sum().backward()
            opt.step()
            head_opt.zero_grad()
            features(z).sum().backward()
            head_opt.step()
        # file: other.py
        import main
        try:
            pass
        except OSError:
            main.features(main.net(main.x)).sum().backward()
            main.opt.step()
        """,
    "a second pass on one forward of DDP": loop(RETAIN, DDP),
}

VIEWS_OF_A_WEIGHT = {
    "einsum": "torch.einsum('ij->ji', head.weight)",
    "a list for einsum": "torch.einsum('ij->ji', [head.weight])",
    "the second of two tensors": "torch.broadcast_tensors(x[0, 0], head.weight)[1]",
    "unseen code that is given it in a list": "unseen.first([[head.weight]])",
    "unseen code that is given all of them": "unseen.pick(0, head.parameters())",
    "unseen code twice over": "unseen.pick(0, unseen.pick(0, head.weight).t())",
    "a layer that gives its input": "nn.Identity()(head.weight)",
}
DOUBTED = {
    **{
        f"a step passes a view of its weights, from {way}": (
            "opposite order",
            moved(never("print(seen)"), f"seen = {view}"),
        )
        for way, view in VIEWS_OF_A_WEIGHT.items()
    },
    "a step passes a view of its weights, from code that `exec` has defined": (
        "opposite order",
        moved(
            never("print(seen)"),
            "made = {}; exec(unseen.code, made); seen = made['f'](head.weight)",
        ),
    ),
    "a step passes a weight that is kept under a computed name": (
        "opposite order",
        moved(
            never("print(box.seen)"),
            "class Box:\n    pass\nbox = Box()\n"
            "setattr(box, unseen.name, unseen.first([head.weight]))",
        ),
    ),
    "an optimizer that is also given a slice of other weights": (
        "both.step()",
        detached(
            never("both = torch.optim.SGD(list(net.parameters()) + list(head.parameters())[1:])"),
            inside=never("both.step()"),
        ),
    ),
    "a wrapper that never ran": (
        "DistributedDataParallel",
        loop(RETAIN, never("nn.parallel.DistributedDataParallel(net)")),
    ),
    "a framework that may use DDP": (
        "L.Fabric()",
        loop(RETAIN, "import lightning as L\nL.Fabric()"),
    ),
    "retain_graph given to a helper": (
        "learn(",
        """
        def learn(loss, **options):
            loss.backward(**options)
        z = net(x).tanh()
        - learn(z.sum())
        + learn(z.sum(), retain_graph=True)
        z.mean().backward()
        """,
    ),
    "inputs= beside a checkpoint": (
        "checkpoint",
        moved(before="from torch.utils.checkpoint import checkpoint\ncheckpoint(net, x)"),
    ),
    "a jump between the moved statements": ("`continue`", loop(LATER.format(between=SKIP))),
    "accumulation by a framework": (
        "L.Trainer(",
        detached("import lightning as L\nL.Trainer(devices=1, accumulate_grad_batches=2)"),
    ),
    "a loss term that would train nothing": (
        "loss term",
        """
        for n in range(100):
            z = net(x).tanh()
            opt.zero_grad()
            z.sum().backward()
            opt.step()
            head_opt.zero_grad()
            penalty = z.mean()
            - (head(x).sum() + penalty).backward()
            + (head(x).sum() + penalty.detach()).backward()
            head_opt.step()
        """,
    ),
    "no training loop": (
        "caller may need",
        """
        # alone
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)
            def forward(self, x):
                h = self.layer(x).exp()
                - size = h.shape
                + size = h.detach().shape
                - h *= 2
                + h = h * 2
                return h.view(size)
        """,
    ),
    "an option under which the gradient is used": (
        "opt.step()",
        detached("mode = 0", inside="if mode == 1:\n    opt.step()"),
    ),
    "a check that a handler catches": (
        "may raise",
        "for m in range(9):\n    try:"
        + indent(moved("assert unseen.finite(x)"), "        ")
        + "\n    except AssertionError:\n        continue",
    ),
    "a detach in front of a reentrant checkpoint": (
        "checkpoint",
        detached(
            "from torch.utils.checkpoint import checkpoint\n"
            + never("checkpoint(head, x, use_reentrant=True)")
        ),
    ),
    "an array that is refilled between two passes": (
        "between the two passes",
        loop(
            RETAIN.replace("z.mean()", "rows[:] = 0\nz.mean()"),
            "import numpy\nrows = numpy.ones((4, 4), 'f')\nx = torch.from_numpy(rows)",
        ),
    ),
    "weights that share their memory": (
        "share the memory",
        moved(before=never("head.weight.data = net.weight.data")),
    ),
    "a break in the last arm of an inner loop": (
        "`break`",
        loop(LATER.format(between=never("for v in x:\n        pass\n    else:\n        break"))),
    ),
    "a callee that other code has stored": (
        "table['run']()",
        moved(never("table['run']()"), "table = {}\nunseen.fill(table)"),
    ),
    "a weight that is lent under a new name": (
        "head.extra = net.bias",
        moved(before=never("head.extra = net.bias")),
    ),
    "a weight that another package has put in a list": (
        "opposite order",
        loop(
            LATER.format(between=never("print(heapq.heappop(heap)[1].sum())")),
            "import heapq\nheap = []\nheapq.heappush(heap, (0, head.weight))",
        ),
    ),
    "a hook": ("register_hook", detached("head.bias.register_hook(lambda g: None)")),
    "an unseen optimizer": (
        "other.step()",
        detached("other = unseen.make()", inside="other.step()"),
    ),
    "unseen code that holds the network": ("unseen.watch(net)", detached("unseen.watch(net)")),
    "a callback between the moved statements": (
        "report()",
        moved("report()", "report = eval(input())"),
    ),
    "an array on the weights": (
        "opposite order",
        moved(never("print(v.sum())"), "v = head.weight.detach().numpy()"),
    ),
    "an array on what another package gives for a weight": (
        "opposite order",
        moved(never("print(v.sum())"), "v = unseen.pick(head.weight).detach().float().numpy()"),
    ),
    "a row of what an unknown method gives for a weight": (
        "opposite order",
        moved(never("print(v.detach().mean())"), "v = head.weight.as_subclass(torch.Tensor)[1]"),
    ),
    "a weight that comes back from a queue": (
        "opposite order",
        moved(
            never("print(box.get_nowait().detach().mean())"),
            "import queue\nbox = queue.Queue()\nbox.put(head.weight)",
        ),
    ),
    "an array that reaches the loss through a solver's step": (
        "depends on `net(x)`",
        "- goal = unseen.step(net(x).numpy())\n+ goal = unseen.step(net(x).detach().numpy())\n"
        "(head(x) * torch.as_tensor(goal)).sum().backward()",
    ),
    "a read of what may be the weight itself": (
        "opposite order",
        loop("w = max(head.weight, x, key=torch.numel)\n" + LATER.format(between="print(w.sum())")),
    ),
    "a weight that is lent to the other network": (
        "another optimizer",
        detached(never("head.borrowed = net.bias")),
    ),
    "a weight that another file lends": (
        "another optimizer",
        detached("") + "\n# file: other.py\nimport main\nmain.head.borrowed = main.net.bias\n",
    ),
    "a gradient that is read by its name": (
        "getattr",
        detached(after=never("print(getattr(net.weight, 'grad'))")),
    ),
    "the only network in inputs= may be frozen": (
        "nothing left to train",
        moved(before=never("net.requires_grad_(False)")),
    ),
    "the only network after the detach may be frozen": (
        "nothing left to train",
        detached(never("head.requires_grad_(False)")),
    ),
    "a scheduler's function reads what is crossed": (
        "opposite order",
        moved(
            never("schedule.step()"),
            "schedule = torch.optim.lr_scheduler.LambdaLR(opt, lambda n: head.bias.sum().item())",
        ),
    ),
    "a detached value from a function that exec has made": (
        "may come from parameters",
        detached("made = {}\nexec('def same(t): return t', made)").replace(
            "    head_opt.zero_grad()", "    z = made['same'](z)\n    head_opt.zero_grad()"
        ),
    ),
    "a callback that no run called": (
        "opt.step()",
        detached("def late():\n    opt.step()\nunseen.at_exit(late)"),
    ),
    "another file reads a gradient": (
        "plot.py:3",
        detached()
        + "\n# file: plot.py\nimport main\ndef plot(model):\n    print(model.bias.grad)"
        + "\nplot(main.net)",
    ),
    "another caller may pass another graph": (
        "flows back through `z`",
        """
        def probe(z):
            head_opt.zero_grad()
            - head(z).sum().backward()
            + head(z.detach()).sum().backward()
            head_opt.step()
        for n in range(100):
            z = net(x).tanh()
            opt.zero_grad()
            z.sum().backward()
            opt.step()
            probe(z)
        def later(z):
            return lambda: probe(z)
        """,
    ),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(REFUTED)
def test_refuted(text):
    assert_refuted(text)


@each_case(DOUBTED)
def test_doubted(cause, text, monkeypatch):
    monkeypatch.setattr(limits, "STEPS", limits.BRIEF_STEPS)
    assert_doubted(text, cause)


TRAINER = """\
# alone
class Trainer:
    def __init__(self):
        self.net, self.head = nn.Linear(4, 4), nn.Linear(4, 4)
        self.opt = torch.optim.SGD(self.net.parameters())
        self.head_opt = torch.optim.SGD(self.head.parameters())
    def update(self, x):
        own, other = self.head(x).mean(), self.head(self.net(x)).sum()
        + self.opt.zero_grad()
        + other.backward()
        + self.opt.step()
        self.head_opt.zero_grad()
        own.backward()
        self.head_opt.step()
        - self.opt.zero_grad()
        - other.backward()
        - self.opt.step()
# file: registry.py
import importlib
def load(name):
    return importlib.import_module(name)
# file: board.py
class Board:
    def histogram(self, layer):
        print(layer.weight.grad)
"""


def test_an_unnamed_method_of_an_unlinked_file_sees_no_gradient():
    assert_proved(TRAINER)


def test_a_method_of_a_file_that_imports_the_trainer_may_see_the_gradients():
    assert_doubted(TRAINER.replace("class Board:", "import main\nclass Board:"), "weight.grad")


def test_a_module_that_the_projects_package_lacks_watches_nothing():
    text = detached("from tools.gone import Wrapper\nWrapper(net)")
    assert_doubted(text, "Wrapper(net)")
    assert_proved(text + "\n# file: tools/__init__.py\nimport os")
