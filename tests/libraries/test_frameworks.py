"""The descriptions in libraries/models: precision, accumulation, ranks and compilers."""

import pytest
import torch
from snippets import execute, interpret, plain

from autofix.libraries.pytorch.saving import HALF

pytestmark = pytest.mark.filterwarnings("ignore")

LIGHTNING = """
import lightning as L
seen = []
class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = net
    def training_step(self, batch, index):
        seen.append(self.net(x))
        return seen[-1].sum()
    def configure_optimizers(self):
        return opt
L.Trainer({}).fit(Model())
y = seen[0]
"""
WATCHED = "seen = []\nnet.register_forward_hook(lambda module, inputs, y: seen.append(y))\n"
FABRIC = WATCHED + "import lightning as L\nL.Fabric({}).setup_module(net)(x)\ny = seen[0]"
ACCELERATE = """
import accelerate
seen = []
class Model(nn.Module):
    def forward(self, v):
        seen.append(net(v))
        return seen[-1]
accelerate.Accelerator({}).prepare(Model())(x)
y = seen[0]
"""
TRANSFORMERS = """
import transformers
seen = []
class Mine(transformers.Trainer):
    def compute_loss(self, model, inputs):
        seen.append(model(x))
        return seen[-1].sum()
Mine(net, transformers.TrainingArguments({})).train()
y = seen[0]
"""
TEMPLATES = {
    "Trainer": LIGHTNING,
    "Fabric": FABRIC,
    "Accelerator": ACCELERATE,
    "TrainingArguments": TRANSFORMERS,
}


@pytest.mark.parametrize(
    ("framework", "options", "is_mixed"),
    [
        ("Trainer", "", False),
        ("Trainer", "precision='32-true'", False),
        ("Trainer", "precision='bf16-mixed'", True),
        ("Trainer", "precision=16", True),
        ("Fabric", "", False),
        ("Fabric", "precision='16-mixed'", True),
        ("Accelerator", "mixed_precision='no'", False),
        ("Accelerator", "mixed_precision='bf16'", True),
        ("TrainingArguments", "", False),
        ("TrainingArguments", "bf16=True", True),
        ("TrainingArguments", "fp16=True", True),
    ],
)
def test_a_framework_runs_the_forward_pass_in_its_precision(framework, options, is_mixed):
    ran = interpret(TEMPLATES[framework].format(options))
    assert ran["y"].dtype == (HALF if is_mixed else None)
    assert not ran.machine.autograd.autocast


@pytest.mark.parametrize(("batches", "is_cleared"), [(1, True), (2, False)])
def test_accelerate_holds_back_zero_grad_while_it_accumulates(batches, is_cleared):
    state = pytest.importorskip("accelerate.state")
    code = f"""
        import accelerate
        accelerator = accelerate.Accelerator(gradient_accumulation_steps={batches}, cpu=True)
        net, opt = accelerator.prepare(net, opt)
        with accelerator.accumulate(net):
            accelerator.backward(net(x).sum())
            opt.step()
            opt.zero_grad()
        is_cleared = net.weight.grad is None
    """
    try:
        assert execute(code)["is_cleared"] is is_cleared
    finally:
        state.AcceleratorState._reset_state(reset_partial_state=True)
        state.GradientState._reset_state()
    ran = interpret(code)
    assert plain(ran["is_cleared"]) is is_cleared


@pytest.mark.parametrize(
    "expression",
    ["net(x)", "x @ x", "x.relu()", "net(x).relu()", "net(x) * 2", "net(x) + x", "net(x).float()"],
)
def test_autocast_lowers_what_torch_lowers(expression):
    code = f"with torch.autocast('cpu'):\n    y = {expression}"
    assert (interpret(code)["y"].dtype == HALF) == (execute(code)["y"].dtype == torch.bfloat16)


PASS = "ddp(x).sum().backward()"
RANKS = {
    "one pass for each forward": (f"{PASS}\n{PASS}", False),
    "a second pass on one forward": (
        "y = ddp(x)\ny.sum().backward(retain_graph=True)\ny.mean().backward()",
        True,
    ),
    "two forwards, then two passes": (
        "y, z = ddp(x), ddp(x)\ny.sum().backward()\nz.sum().backward()",
        True,
    ),
    "two forwards, then one pass": ("(ddp(x) + ddp(x)).sum().backward()", False),
    "no_sync alone": (f"with ddp.no_sync():\n    {PASS}", True),
    "no_sync, then a pass that averages both": (f"with ddp.no_sync():\n    {PASS}\n{PASS}", False),
    "going round the wrapper": ("ddp.module(x).sum().backward()", True),
    "a forward without gradients arms nothing": (
        "with torch.no_grad():\n    ddp(x)\nnet(x).sum().backward()",
        True,
    ),
    "what was not averaged is cleared": (
        "net(x).sum().backward()\nopt.zero_grad(set_to_none=False)",
        False,
    ),
}


@pytest.mark.parametrize(("code", "drifts"), RANKS.values(), ids=RANKS)
def test_ddp_averages_one_backward_pass_for_each_forward(code, drifts):
    ran = interpret(f"ddp = nn.parallel.DistributedDataParallel(net)\n{code}\nopt.step()")
    assert ran.machine.autograd.ranks_drift is drifts


FUNCTIONS = """
def inner(v):
    return v
def outer(v):
    return inner(v)
class Model(nn.Module):
    def forward(self, v):
        return inner(v)
model = Model()
"""


@pytest.mark.parametrize(
    ("code", "is_compiled"),
    [
        ("outer(x); model(x)", False),
        ("torch.compile(outer)(x)", True),
        ("torch.compile(mode='max-autotune')(outer)(x)", True),
        ("torch.jit.script(outer)(x)", True),
        ("@torch.compile\ndef f(v):\n    return v\nf(x)", True),
        ("torch.compile(model)(x)", True),
        ("model.compile(); model(x)", True),
    ],
)
def test_a_run_notes_that_it_met_a_compiler(code, is_compiled):
    assert bool(interpret(FUNCTIONS + code).machine.globals.compiled) is is_compiled
