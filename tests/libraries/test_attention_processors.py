"""A model of diffusers that is out of sight calls the attention processors that it is given."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from autofix.engine.fixpoint import Options, repair

PROGRAM = """\
import torch
from diffusers import UNet2DConditionModel

class Editor:
    def __init__(self):
        self.maps = []
    def __call__(self, weights):
        self.maps.append(weights)
        weights[:, :, 0] = 0

class Processor:
    def __init__(self, editor):
        self.editor = editor
    def __call__(self, attn, states, encoder_hidden_states=None, attention_mask=None):
        query = attn.head_to_batch_dim(attn.to_q(states))
        weights = attn.get_attention_scores(query, query)
        self.editor(weights)
        return attn.batch_to_head_dim(torch.bmm(weights, query))

unet = UNet2DConditionModel(
    block_out_channels=[32], down_block_types=["DownBlock2D"], up_block_types=["UpBlock2D"]
)
editor = Editor()
unet.set_attn_processor({name: Processor(editor) for name in unet.attn_processors})
optimizer = torch.optim.SGD(unet.parameters(), 0.1)
for step in range(2):
    optimizer.zero_grad()
    with torch.enable_grad():
        noise = unet(torch.ones(1, 4, 4, 4), step, torch.ones(1, 2, 1280)).sample
    (noise * unet.conv_in.bias.sum()).sum().backward()
    optimizer.step()
"""
CASES = {
    "the softmax's result is edited": (PROGRAM, ["indexed-write"]),
    "a copy is edited": (PROGRAM.replace("editor(weights)", "editor(weights.clone())"), []),
    "it is only kept": (PROGRAM.replace("weights[:, :, 0] = 0", "pass"), []),
    "the model runs without gradients": (PROGRAM.replace("enable_grad", "no_grad"), []),
    "it is not installed": (PROGRAM.replace("unet.set_attn_processor", "len"), []),
}


@pytest.mark.parametrize(("program", "expected"), CASES.values(), ids=CASES)
def test_a_processor_runs_in_the_models_pass(program, expected):
    findings = repair({"a.py": program}, ["a.py"], Options(seeks_fixes=False)).findings
    assert [each.rule for each in findings] == expected


@pytest.mark.skipif(not find_spec("diffusers"), reason="diffusers is not installed")
@pytest.mark.parametrize(("program", "expected"), CASES.values(), ids=CASES)
def test_diffusers_agrees(program, expected):
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ("inplace operation" in ran.stderr) if expected else not ran.returncode
