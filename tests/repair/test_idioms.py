"""What repairs read off a file's syntax. Comments and strings say nothing."""

import pytest

from autofix.repair.idioms import actions_in, may_freeze, mixes_cells, uses_checkpointing
from autofix.syntax.source import Source


def has_action(source):
    return any(actions_in(source.tree))


@pytest.mark.parametrize(
    ("holds", "code"),
    [
        (may_freeze, "p.requires_grad = False"),
        (may_freeze, "p.requires_grad_(is_trained)"),
        (may_freeze, "nn.Parameter(w, requires_grad=False)"),
        (may_freeze, "self.freeze_trunk()"),
        (uses_checkpointing, "from torch.utils import data, checkpoint"),
        (uses_checkpointing, "from torch.utils.checkpoint import checkpoint_sequential"),
        (uses_checkpointing, "torch.utils.checkpoint.checkpoint(f, x)"),
        (uses_checkpointing, "model.gradient_checkpointing_enable()"),
        (mixes_cells, "cell = nn.LSTM if wide else torch.nn.GRUCell"),
        (has_action, "optimizer.step( )"),
        (has_action, "nn.utils.clip_grad_norm_(weights, 1)"),
    ],
)
def test_an_idiom_counts_only_as_code(holds, code):
    assert holds(Source("a.py", code))
    assert not holds(Source("a.py", f"# {code}\nprint({code!r})"))


@pytest.mark.parametrize(
    ("holds", "code"),
    [
        (may_freeze, "p.requires_grad = True; p.requires_grad_(); f(requires_grad=True)"),
        (uses_checkpointing, "torch.load(args.checkpoint)"),
        (mixes_cells, "model = RNN(nn.LSTM)"),
        (has_action, "env.step(action)"),
    ],
)
def test_a_lookalike_does_not_count(holds, code):
    assert not holds(Source("a.py", code))
