"""Idioms of working code that look like bugs to a run, each beside the bug that it looks like."""

import pytest

from autofix.api import fix_source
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


@pytest.mark.parametrize("test", ["i != len(losses) - 1", "vendor.size - 1 > i"])
def test_any_unknown_count_may_name_the_last_round(test):
    text = f"""\
losses = net(torch.ones(2)).exp()
for i in range(vendor.count):
    if {test}:
        losses[i].backward(retain_graph=True)
    else:
        losses[i].backward()
"""
    assert rules(text) == []
    assert rules(text.replace(" - 1", " - 2")) == ["graph-reused"]


@pytest.mark.parametrize("sizes", ["vendor.sizes()", "[*vendor.sizes(), 2]"])
def test_the_last_layer_of_a_list_of_unknown_length_has_no_activation(sizes):
    text = f"""\
layers, h = nn.ModuleList(nn.Linear(n, n) for n in {sizes}), torch.ones(2)
for n, layer in enumerate(layers):
    h = layer(h)
    if n < len(layers) - 1:
        h = h.relu()
h[0] += 1
h.sum().backward()
"""
    assert rules(text) == []
    assert rules(text.replace(" - 1", "")) == ["indexed-write"]


def test_an_axis_is_not_taken_to_have_size_one_unless_that_leads_to_a_site():
    text = """\
h = net(torch.ones(3, 2))
if h.shape[1] != 1:
    h = h.argmax(1)
print(h.numpy())
"""
    assert rules(text) == []
    guarded = "h = net(torch.ones(3, 2))\nif h.size(0) == 1:\n    h.numpy()\n"
    assert rules(guarded) == ["tensor-to-numpy"]


def test_a_method_of_an_unknown_object_may_detach_what_it_is_given():
    text = """\
class Model:
    def distil(self, x, old):
        return (x - old.detach()).sum()
out = net(torch.ones(2)).tanh()
out.sum().backward()
vendor.load().distil(net(torch.ones(2)), out).backward()
"""
    assert rules(text) == []
    assert rules(text.replace("old.detach()", "old")) == ["graph-reused"]


def test_a_switch_that_is_only_turned_after_eval_keeps_its_default():
    text = """\
class Decoder(nn.Module):
    def forward(self, x, is_taught=True):
        h = net(x).tanh()
        if not is_taught:
            h[0] = 0
        return h
class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.decoder = Decoder()
    def forward(self, x):
        return self.decoder(x) if self.training else self.decoder(x, is_taught=False)
"""
    assert rules(text) == []
    assert rules(text.replace("if self.training", "if not self.training")) == ["indexed-write"]


def test_an_in_place_dropout_does_no_harm_where_its_callers_leave_the_rate_at_zero():
    text = """\
class Attention(nn.Module):
    def __init__(self, rate=0.0):
        super().__init__()
        self.drop = nn.Dropout(rate, inplace=True)
    def forward(self, x):
        return self.drop(net(x).softmax(-1)) @ x
class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = Attention()
    def forward(self, x):
        return self.attention(x)
"""
    assert rules(text) == []
    for rate in ("0.1", "**vendor.options()"):
        assert rules(text.replace("= Attention()", f"= Attention({rate})")) == ["inplace-layer"]


@pytest.mark.parametrize("annotation", ["Schedule", "Optional[Schedule]", "Schedule | None"])
def test_an_argument_that_is_declared_as_a_plain_object_has_no_weights(annotation):
    text = f"""\
from lightning import LightningModule
class Schedule:
    pass
class Flow(LightningModule):
    def __init__(self, sigma: {annotation}):
        super().__init__()
        self.sigma = sigma
    def training_step(self, x, batch_idx):
        t = torch.rand(4)
        scale = self.sigma(t) * t
        t[0] = 0
        return (scale * net(x)).mean()
"""
    assert rules(text) == []
    assert rules(text.replace("class Schedule:", "class Schedule(nn.Module):")) == ["indexed-write"]


def test_code_out_of_sight_may_train_weights_from_a_detached_input():
    text = """\
critic = vendor.Critic()
optimizer = torch.optim.SGD([*net.parameters(), *critic.head.parameters()], 0.1)
for step in range(100):
    optimizer.zero_grad()
    code = net(torch.ones(2)).detach().requires_grad_(True)
    critic.score(code).sum().backward()
    optimizer.step()
"""
    assert rules(text) == []
    assert rules(text.replace("critic.score(code)", "code.exp()")) == ["graph-cut"]


def test_a_module_may_detach_its_input_in_a_method_that_its_forward_uses():
    text = """\
class Loss(nn.Module):
    def forward(self, fakes, mode):
        return self.judge(fakes)
    def judge(self, fakes):
        return fakes.detach().sum()
fakes = net(torch.ones(2)).tanh()
fakes.sum().backward()
(vendor.load()(fakes, mode="critic") + net.bias.sum()).backward()
"""
    assert rules(text) == []
    assert rules(text.replace(".detach()", "")) == ["graph-reused"]


def test_a_parameter_that_is_registered_as_a_buffer_is_no_leaf_on_a_gpu():
    text = """\
class Usage(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("used", nn.Parameter(torch.zeros(4)))
usage = Usage().cuda()
usage.used[0] = 1
"""
    assert rules(text) == []
    assert rules(text.replace("register_buffer", "register_parameter")) == ["leaf-write"]


def test_a_count_under_no_grad_is_a_metric_among_the_losses():
    text = """\
@torch.no_grad()
def miscount(logits):
    return (logits.argmax(-1) != 1).sum().float()
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for step in range(100):
    logits = net(torch.ones(2))
    optimizer.zero_grad()
    (logits.exp().sum() + miscount(logits)).backward()
    optimizer.step()
"""
    assert rules(text) == []
    assert rules(text.replace("@torch.no_grad()", "")) == ["graph-cut"]


IMPORTS = "import numpy as np\nimport torch\nfrom torch import nn\n"


def test_the_suppression_of_boxes_is_not_taken_for_training():
    program = f"""{IMPORTS}import torchvision
def best(x):
    x[:, 5:] *= x[:, 4:5]
    return x[torchvision.ops.nms(x[:, :4], x[:, 5], 0.5)]
class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 6)
    def forward(self, x):
        return best(self.head(x))
"""
    trained = program + "Detector()(torch.ones(2, 3)).sum().backward()\n"
    assert fix_source(program)[1] == ()
    assert len(fix_source(trained)[1]) == 1


def test_a_large_model_is_followed_in_each_round_of_a_loop_within_forward():
    program = f"""{IMPORTS}
class Block(nn.Module):
    def forward(self, x):
        return x.tanh()
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 3), {"Block(), " * 12})
    def forward(self, x):
        self.loss = self.body(x).exp().sum()
class Trainer:
    def __init__(self, batches):
        self.net, self.batches, self.best = Net(), batches, torch.zeros(1)
        self.optimizer = torch.optim.SGD(self.net.parameters(), 0.1)
    def forward(self):
        for _ in range(9):
            self.best += 1
            self.train()
    def train(self):
        for x in self.batches:
            self.optimizer.zero_grad()
            self.net(x)
            self.net.loss.backward()
            self.optimizer.step()
"""
    assert fix_source(program)[1] == ()


def test_a_graph_that_all_agents_share_gives_no_agent_a_second_turn():
    program = f"""{IMPORTS}
class Agent:
    def __init__(self):
        self.net = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 1))
        self.optimizer = torch.optim.SGD(self.net.parameters(), 0.1)
def learn(count, seen):
    agents = [Agent() for _ in range(count)]
    joint = torch.cat([agent.net(seen) for agent in agents]).exp()
    for agent in agents:
        agent.optimizer.zero_grad()
        joint.sum().backward(retain_graph=True, inputs=list(agent.net.parameters()))
        agent.optimizer.step()
"""
    assert fix_source(program)[1] == ()


@pytest.mark.parametrize("grow", ["self.fc += [layer]", "self.fc = self.fc + [layer]"])
def test_a_module_list_that_is_added_to_still_registers_its_layers(grow):
    text = f"""\
class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.fc, layer = nn.Linear(2, 2), nn.ModuleList(), nn.Linear(2, 2)
        {grow}
    def forward(self, x):
        return self.fc[0](self.first(x))
stack = Stack()
optimizer = torch.optim.SGD(stack.parameters(), 0.1)
for step in range(100):
    optimizer.zero_grad()
    stack(torch.ones(2)).sum().backward()
    optimizer.step()
"""
    assert rules(text) == []
    unregistered = text.replace(grow, "self.fc = [*self.fc, layer]")
    assert rules(unregistered) == ["untrained-parameter"]


def test_a_detach_is_meant_where_the_other_arm_does_the_same_without_it():
    text = """\
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for step in range(100):
    h, terms = net(torch.ones(2)), []
    if vendor.is_degenerate():
        print("skipped")
        terms.append(h.detach().exp().sum())
    else:
        terms.append(h.exp().sum())
    optimizer.zero_grad()
    (h.sum() + terms[0]).backward()
    optimizer.step()
"""
    assert rules(text) == []
    assert rules(text.replace("append(h.exp()", "append(h.sin()")) == ["graph-cut"]


def test_an_unseen_modules_result_from_before_the_inner_loop_is_blamed_where_it_is_bound():
    text = """\
encoder = vendor.Encoder()
optimizer = torch.optim.SGD([*encoder.parameters(), *net.parameters()], 0.1)
for epoch in range(100):
    nodes = encoder(torch.ones(2))
    for batch in vendor.batches():
        optimizer.zero_grad()
        net(nodes[batch]).sum().backward()
        optimizer.step()
"""
    assert rules(text) == ["graph-reused"]
