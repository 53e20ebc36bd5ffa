"""Code that no run can reach by its definitions alone: callbacks, namesakes and unseen bases."""

import pytest

from autofix.engine.fixpoint import Options, repair

HEAD = "import torch, vendor\nfrom torch import nn\n"
TRAINS = "def train(loss):\n    loss.backward()\n"
GATE = "g = x.sigmoid()\n{0}g *= 2\n{0}return g\n"
IN_FUNCTION, IN_METHOD = GATE.format(" " * 4), GATE.format(" " * 8)


def rules(text, **files):
    sources = {"a.py": HEAD + text, **{f"{name}.py": each for name, each in files.items()}}
    return [each.rule for each in repair(sources, [*sources], Options(seeks_fixes=False)).findings]


CALLBACKS = {
    "a patched forward": (f"def gated(x):\n    {IN_FUNCTION}", "vendor.Layer.forward = gated\n"),
    "a hook": (
        f"def gated(x):\n    {IN_FUNCTION}",
        "def attach(layer):\n    layer.register_forward_hook(gated)\n",
    ),
    "a hook that is wrapped, lines below the call": (
        f"def gated(x):\n    {IN_FUNCTION}",
        "def attach(layer):\n    layer.register_forward_hook(\n        vendor.wrap(\n"
        "            gated\n        )\n    )\n",
    ),
    "an attention processor": (
        f"class Gated:\n    def __call__(self, x):\n        {IN_METHOD}",
        "def attach(net):\n    net.set_attn_processor(Gated())\n",
    ),
    "a method that a base class calls": (
        f"class Layer(vendor.Base):\n    def edge(self, x):\n        {IN_METHOD}",
        "    def forward(self, x):\n        return self.spread(x)\n",
    ),
}


@pytest.mark.parametrize(("code", "handover"), CALLBACKS.values(), ids=CALLBACKS)
def test_a_callback_trains_if_the_project_does(code, handover):
    assert rules(code + handover + TRAINS) == ["augmented-assign"]
    assert rules(code + handover) == []
    assert rules(code + TRAINS) == []


WARPED = f"""\
class Field:
    def warp(self, x):
        {IN_METHOD}
class Net(nn.Module):
    def __init__(self, field):
        super().__init__()
        self.field, self.fc = field, nn.Linear(2, 2)
    def forward(self, x):
        return self.field.warp(self.fc(x))
"""


def test_a_method_of_an_argument_is_the_only_one_of_that_name():
    assert rules(WARPED) == ["augmented-assign"]
    assert rules(WARPED + "class Other:\n    def warp(self, x):\n        return x\n") == []
    assert rules(WARPED.replace("self.fc(x))", "self.fc(x), 2)")) == []
    assert rules(WARPED.replace("= field,", "= vendor.make(),")) == []


def test_an_unseen_base_class_keeps_the_objects_that_it_is_given():
    text = f"""\
class World:
    def step(self, x):
        {IN_METHOD}
class Learner(vendor.Agent):
    def __init__(self, world):
        super().__init__(world=world)
Learner(World()).world.step(nn.Linear(2, 2)(torch.ones(2))).sum().backward()
"""
    assert rules(text) == ["augmented-assign"]


def test_a_module_that_fills_itself_has_its_backends_functions():
    text = "import backend\nbackend.gate(nn.Linear(2, 2)(torch.ones(2))).sum().backward()\n"
    engine = f"import torch\ndef gate(x):\n    {IN_FUNCTION}"
    assert rules(text, backend="globals().update(vendor.load())", engine=engine)
    assert not rules(text, backend="from vendor import *", engine=engine)


def test_a_switch_may_be_among_unseen_keywords():
    text = """\
class Base(nn.Module):
    def __init__(self, doubles=False):
        super().__init__()
        self.doubles = doubles
    def gate(self, x):
        g = x.sigmoid()
        if self.doubles:
            g *= 2
        return g
class Net(Base):
    def __init__(self, **options):
        super().__init__(**options)
    def forward(self, x):
        return self.gate(x)
"""
    assert rules(text) == ["augmented-assign"]
    assert rules(text.replace("__init__(**options)", "__init__()")) == []


def test_cuda_autocast_does_nothing_on_the_cpu_that_a_script_falls_back_to():
    text = """\
net = nn.Linear(2, 2).to(DEVICE)
with torch.cuda.amp.autocast():
    h = net(torch.ones(2))
    h /= h.norm()
h.sum().backward()
"""
    assert rules(text.replace("DEVICE", "'cuda' if torch.cuda.is_available() else 'cpu'"))
    assert not rules(text.replace("DEVICE", "'cuda'"))


EMBEDS = """\
class Captioner(nn.Module):
    def __init__(self, language):
        super().__init__()
        self.language, self.project = language, nn.Linear(2, 2)
    def forward(self, ids, patches):
        embeds = self.language.get_input_embeddings()(ids)
        embeds[ids == 0] = self.project(patches)
        return self.language(inputs_embeds=embeds)
"""


def test_input_embeddings_are_a_leaf_in_a_project_that_hooks_and_freezes_them():
    hook, freeze = "model.enable_input_require_grads()\n", "model.requires_grad_(False)\n"
    assert rules(EMBEDS, setup=hook + freeze) == ["leaf-write"]
    assert rules(EMBEDS, setup=hook) == rules(EMBEDS, setup=f"# {hook}{freeze}") == []


ADAPTER = """\
class Adapter(nn.Module):
    def __init__(self, table):
        super().__init__()
        self.table, self.delta = table, nn.Parameter(torch.zeros(4, 2))
    def forward(self, ids):
        rows = self.table(ids)
        scales = self.table.scale_grad_by_freq
        rows += nn.functional.embedding(ids, self.delta, scale_grad_by_freq=scales)
        return rows
"""


def test_an_embedding_that_an_adapter_wraps_may_be_the_hooked_one():
    setup = "model.enable_input_require_grads()\nmodel.requires_grad_(False)\n"
    assert rules(ADAPTER, setup=setup) == ["leaf-write"]
    assert rules(ADAPTER) == []
    assert rules(ADAPTER.replace("self.table.scale_grad_by_freq", "False"), setup=setup) == []


def test_inference_does_not_overrule_a_model_that_can_also_train():
    text = f"""\
class Gate(nn.Linear):
    def forward(self, x):
        x = super().forward(x)
        {IN_METHOD}
class System(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net
    def learn(self, x):
        self.net(x).sum().backward()
with torch.no_grad():
    System(Gate(2, 2)).net(torch.ones(2))
"""
    assert rules(text) == ["augmented-assign"]
    assert rules(text.replace(".sum().backward()", "")) == []


def test_a_written_buffer_is_a_weight_under_an_option_of_the_base_class():
    base = """\
import torch
class Neuron(torch.nn.Module):
    def __init__(self, learns):
        super().__init__()
        self.make_decay(learns)
    def make_decay(self, learns):
        if learns:
            self.decay = torch.nn.Parameter(torch.ones(1))
        else:
            self.register_buffer("decay", torch.ones(1))
"""
    text = """\
from base import Neuron
class Leaky(Neuron):
    def __init__(self, learns=False):
        super().__init__(learns)
    def forward(self, x):
        return self.decayed(x)
    def decayed(self, x):
        return self.decay.clamp_(0, 1) * x
"""
    assert rules(text, base=base) == ["leaf-write"]


SQUASHED = """\
from torch import distributions as D
class Squash(D.Transform):
    def _call(self, x):
        y = x.tanh()
        y *= 2
        return y
class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(2, 2)
    def forward(self, x):
        return D.TransformedDistribution(D.Normal(self.fc(x), 1.0), [Squash()])
"""


def test_a_returned_distribution_is_sampled_through_its_transforms():
    assert rules(SQUASHED) == ["augmented-assign"]
    assert rules(SQUASHED.replace("x.tanh()", "x + 1")) == []


def test_a_layer_that_may_train_a_part_of_itself_is_still_backpropagated():
    text = f"""\
class Layer(nn.Module):
    def __init__(self, adapts=False):
        super().__init__()
        self.fc, self.adapts = nn.Linear(2, 2), adapts
    def forward(self, x):
        if self.adapts:
            self.fc(x.detach()).sum().backward()
        {IN_METHOD}"""
    assert rules(text) == ["augmented-assign"]
