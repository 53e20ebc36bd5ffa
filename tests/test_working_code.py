"""Idioms of working code that look like bugs to a run, each beside the bug that it looks like."""

import pytest

from autofix.engine.fixpoint import Options, repair

HEAD = "import numpy as np, torch, vendor\nfrom torch import nn\nnet = nn.Linear(2, 2)\n"


def rules(text, **data):
    options = Options(seeks_fixes=False, data_texts={f"{k}.yaml": v for k, v in data.items()})
    return [each.rule for each in repair({"a.py": HEAD + text}, ["a.py"], options).findings]


@pytest.mark.parametrize("loop", ["i in range(len(parts))", "i, part in enumerate(parts)"])
@pytest.mark.parametrize("test", ["i < len(parts) - 1", "i + 1 != len(parts)"])
@pytest.mark.parametrize("parts", ["vendor.parts()", "[each for each in vendor.parts()]"])
def test_the_last_round_leaves_its_backward_pass_to_the_code_after_the_loop(parts, loop, test):
    text = f"""\
parts = {parts}
for {loop}:
    loss = net(torch.ones(2)).exp().sum()
    if {test}:
        loss.backward()
loss.backward()
"""
    assert rules(text) == []
    assert rules(text.replace(test, "i < vendor.limit")) == ["graph-reused"]


def test_a_tensors_type_is_not_list():
    text = "h = net(torch.ones(2))\nif type(h) is list:\n    np.array(h)\nh.sum().backward()\n"
    assert rules(text) == []
    assert rules(text.replace("is list", "is not list")) == ["tensor-to-numpy"]


def test_an_unknown_objects_method_may_replace_what_was_stored_in_it():
    text = """\
graph, optimizer = vendor.Graph(), torch.optim.SGD(net.parameters(), 0.1)
for step in range(100):
    graph.recompute()
    graph.edges["score"] = net(graph.edges["score"]).exp()
    optimizer.zero_grad()
    graph.edges["score"].sum().backward()
    optimizer.step()
"""
    assert rules(text) == []
    assert rules(text.replace("graph.recompute()", "pass")) == ["carried-state"]


def test_a_training_step_that_backpropagates_may_return_its_loss():
    text = """\
class System(nn.Module):
    def training_step(self, batch):
        loss = net(batch).exp().sum()
        loss.backward()
        return loss
"""
    assert rules(text) == []
    assert rules(text.replace("return loss", "loss.backward()")) == ["graph-reused"]


def test_an_update_runs_with_the_parts_that_its_configuration_names():
    text = """\
class Losses(nn.Module):
    def forward(self, fake, turn):
        return (fake.detach() * net.bias if turn else fake).sum()
class System:
    def __init__(self, losses):
        self.losses, self.net = losses, nn.Linear(2, 2)
        self.optimizer = torch.optim.SGD(self.net.parameters(), 0.1)
    def update(self, x):
        fake = self.net(x).tanh()
        self.optimizer.zero_grad()
        self.losses(fake, 0).backward()
        self.optimizer.step()
        self.losses(fake, 1).backward()
"""
    assert rules(text, run="_target_: a.System\nlosses:\n  _target_: a.Losses\n") == []
    assert "graph-reused" in rules(text)


def test_a_product_of_two_unknowns_may_have_a_graph():
    text = """\
optimizer, policy = torch.optim.SGD(net.parameters(), 0.1), vendor.Policy()
entropy, weight = policy.entropy, vendor.Settings().weight
with torch.no_grad():
    value = net(torch.ones(2))
(weight * entropy + value).mean().backward()
optimizer.step()
"""
    assert rules(text) == rules(text.replace("weight * ", "0.2 * ")) == []
    assert rules(text.replace("weight * entropy + ", "")) == ["graph-cut"]


@pytest.mark.parametrize("mode", ["no_grad", "enable_grad"])
def test_a_loop_over_the_layers_states_cuts_each_in_every_update(mode):
    text = f"""\
count, optimizer = vendor.depth, torch.optim.SGD(net.parameters(), 0.1)
states = [torch.zeros(2) for _ in range(count)]
for epoch in range(100):
    for step in range(100):
        with torch.{mode}():
            for layer in range(count):
                states[layer] = states[layer].detach()
        states = [net(each).tanh() for each in states]
        optimizer.zero_grad()
        sum(states).sum().backward()
        optimizer.step()
"""
    assert rules(text) == []
    assert rules(text.replace(".detach()", "")) != []


NETWORK = """\
class Attention(nn.Linear):
    def forward(self, x):
        return super().forward(x)
class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = Attention(2, 2)
    def forward(self, x):
        return self.attention(x)
class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = Encoder()
    def forward(self, x):
        x = x - x.mean()
        x /= torch.var(x)
        return self.encoder(x)
"""


def test_the_input_of_a_whole_network_is_data_unless_a_caller_shows_otherwise():
    assert rules(NETWORK) == []
    assert rules(NETWORK.replace("Encoder()", "nn.Linear(2, 2)")) == ["augmented-assign"]
    caller = "Forecaster()(net(torch.ones(2))).sum().backward()\n"
    assert rules(NETWORK + caller) == ["augmented-assign"]


def test_a_second_member_of_one_name_replaces_the_first():
    text = """\
layers = nn.Sequential(net)
layers.add_module("relu", nn.ReLU(inplace=True))
layers.add_module("relu", nn.ReLU(inplace=True))
layers(torch.ones(2)).sum().backward()
"""
    assert rules(text) == []
    assert rules(text.replace('"relu"', '"first"', 1)) == ["inplace-layer"]


def test_a_write_that_only_a_later_round_without_gradients_makes_is_found():
    text = """\
out = net(torch.ones(2)).sigmoid()
with torch.no_grad():
    for step in range(100):
        if step > 0:
            out *= 2
out.sum().backward()
"""
    assert rules(text) != []


def test_a_write_that_begins_in_the_second_round_of_the_second_epoch_is_found():
    text = """\
is_warm = False
for epoch in range(10):
    for step in range(10):
        out = net(torch.ones(2)).sigmoid()
        if is_warm:
            out *= 2
        out.sum().backward()
        is_warm = epoch > 0
"""
    assert rules(text) == ["augmented-assign"]


def test_a_test_method_is_called_once_on_its_object():
    text = """\
class TestModel:
    def setup_method(self):
        self.optimizer = torch.optim.SGD(net.parameters(), 0.1)
    def test_one_step(self):
        net(torch.ones(2)).sum().backward()
        self.optimizer.step()
"""
    assert rules(text) == []
    assert rules(text.replace("test_one_step", "one_step")) == ["update-order"]


def test_a_closure_runs_with_gradients_on():
    text = """\
@torch.no_grad()
def calibrate():
    optimizer = torch.optim.LBFGS(net.parameters())
    def closure():
        optimizer.zero_grad()
        net(torch.ones(2)).sum().backward()
    optimizer.step(closure)
calibrate()
"""
    assert rules(text) == []
    assert rules(text.replace("optimizer.step(closure)", "closure()")) == ["graph-cut"]


def test_a_flag_that_is_only_set_without_gradients_stays_off():
    text = """\
class Gate(nn.Linear):
    def forward(self, x, lean=False):
        g = super().forward(x).sigmoid()
        if lean:
            g *= 2
        return g
def run(model, x):
    return model(x, lean=not torch.is_grad_enabled())
"""
    assert rules(text) == []
    assert rules(text.replace("not torch.is_grad_enabled()", "x.is_cuda")) == ["augmented-assign"]


def test_a_caller_that_unpacks_a_result_is_written_for_the_tuple():
    text = """\
class Critic(nn.Linear):
    def forward(self, x):
        if self.is_twin:
            return net(x), super().forward(x)
        return net(x)
def slopes(critic: Critic, x):
    a, b = critic(x)
    return torch.autograd.grad(a.sum(), x), torch.autograd.grad(b.sum(), x)
critic = Critic(2, 2)
critic.is_twin = False
slopes(critic, torch.ones(2, 2, requires_grad=True))
"""
    assert rules(text) == []
    assert rules(text.replace("net(x), super().forward(x)", "None")) == ["graph-reused"]
