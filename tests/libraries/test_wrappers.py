"""What wraps a module can save or copy tensors. Real torch says whether each program raises."""

import contextlib
from textwrap import dedent

import pytest
from golden_support.runner import Runner
from snippets import PRELUDE, interpret

from autofix import api
from autofix.libraries.pytorch.saving import HALF

FABRIC = """
    import lightning as L
    fabric = L.Fabric(accelerator="cpu", devices=1, precision={!r})
    model = fabric.setup_module(nn.Sequential(net, nn.Sigmoid()))
    y = model(x)
    y *= 2
    fabric.backward(y.sum())
"""
ACCELERATE = """
    import accelerate
    accelerator = accelerate.Accelerator(mixed_precision={!r}, cpu=True)
    model = accelerator.prepare(nn.Sequential(net, nn.Sigmoid()))
    y = model(x)
    y *= 2
    accelerator.backward(y.sum())
"""
STEPS_EARLY = """
    {}
    loss = net(x).sum()
    loss.backward(retain_graph=True)
    opt.step()
    loss.backward()
"""
IN_SEGMENTS = """
    from torch.utils.checkpoint import checkpoint_sequential
    h = net(x)
    h += checkpoint_sequential(nn.Sequential(nn.Tanh(), nn.Tanh()), {}, h, use_reentrant=False)
    h.sum().backward()
"""
TRAINER = """
    import transformers

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = net

        def forward(self, rows, labels{}):
            return dict(loss=(self.net(rows) - labels).pow(2).mean().sqrt())

    data = [dict(rows=row, labels=row) for row in x]
    arguments = transformers.TrainingArguments("out", max_steps=1, use_cpu=True, report_to=[])
    transformers.Trainer(Model(), arguments, train_dataset=data).train()
"""
PROGRAMS = {
    "Fabric hands back the output itself": (FABRIC.format("32-true"), True),
    "Fabric hands back a float32 copy": (FABRIC.format("bf16-mixed"), False),
    "Accelerate hands back the output itself": (ACCELERATE.format("no"), True),
    "Accelerate hands back a float32 copy": (ACCELERATE.format("bf16"), False),
    "a first layer saves no weight": (STEPS_EARLY.format("pass"), False),
    "spectral_norm changes the layer": (STEPS_EARLY.format("nn.utils.spectral_norm(net)"), True),
    "spectral_norm returns the layer": (
        STEPS_EARLY.format("net = nn.utils.spectral_norm(net)"),
        True,
    ),
    "a copy of a normalised layer has its own weight": (
        STEPS_EARLY.format("net = copy.deepcopy(nn.utils.spectral_norm(net))"),
        False,
    ),
    "the first of two segments saves its input": (IN_SEGMENTS.format(2), True),
    "one segment is no checkpoint": (IN_SEGMENTS.format(1), False),
    "the Trainer scales the loss of a model with keywords": (TRAINER.format(", **kwargs"), True),
    "the Trainer leaves another model's loss alone": (TRAINER.format(""), False),
}


@pytest.fixture(scope="module")
def runner():
    with contextlib.closing(Runner()) as started:
        yield started


@pytest.mark.parametrize(("code", "raises"), PROGRAMS.values(), ids=PROGRAMS)
def test_a_bug_is_found_where_torch_raises(runner, tmp_path, code, raises):
    program = PRELUDE + dedent(code)
    (tmp_path / "main.py").write_text(program)
    error = runner.run(tmp_path).error
    assert "modified by an inplace operation" in error if raises else error is None
    assert any(each.error for each in api.fix_source(program)[1]) is raises


@pytest.mark.parametrize(
    ("call", "is_float32"),
    [
        ("F.interpolate(h, scale_factor=2)", True),
        ("nn.Upsample(scale_factor=2)(h)", True),
        ("nn.SoftMarginLoss()(h, h)", True),
        ("F.cosine_embedding_loss(h, h, h)", True),
        ("nn.LayerNorm(4)(h)", True),
        ("h.tanh()", False),
    ],
)
def test_what_autocast_runs_in_float32_on_cuda(call, is_float32):
    """The expectations are from `AT_FORALL_FP32` in torch's `ATen/autocast_mode.h`."""
    ran = interpret(f"with torch.cuda.amp.autocast():\n    h = net(x)\n    y = {call}")
    assert (ran["y"].dtype != HALF) is is_float32
