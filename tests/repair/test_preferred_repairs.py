"""A fix reaches every part of its bug, in the form that the author would choose."""

import pytest

from autofix.api import fix_source
from autofix.engine.fixpoint import Options, repair

HEAD = "import numpy as np\nimport torch\nfrom torch import nn\n"


def outcome(texts, targets):
    return repair(texts, targets, Options(unsafe_fixes=True, debug=True))


def test_a_class_is_dropped_from_the_loop_that_makes_layers_in_place():
    program = f"""{HEAD}
class Net(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner, self.act, self.drop = inner, nn.ReLU(), nn.Dropout()
        self.fc = nn.Linear(3, 3)
        for m in self.modules():
            if isinstance(m, (nn.ReLU, nn.Dropout)):
                m.inplace = True
    def forward(self, x):
        return self.drop(self.inner(x) + self.act(self.fc(x))), self.drop(self.act(self.fc(x)))
"""
    program += "Net(nn.Linear(3, 3))\n"
    assert fix_source(program)[0] == program.replace("(nn.ReLU, nn.Dropout)", "nn.ReLU")


def test_a_forward_pass_whose_results_are_converted_elsewhere_runs_without_gradients():
    memory = f"{HEAD}def keep(rows, value):\n    rows.append(value.clone().numpy())\n"
    program = f"""{HEAD}from memory import keep
actor, critic, rows = nn.Linear(3, 2), nn.Linear(3, 1), []
def policy(seen):
    return actor(seen), critic(seen)
for seen in torch.rand(5, 3):
    action, value = policy(seen)
    print(action.numpy())
    keep(rows, value)
"""
    texts = {"a.py": program, "memory.py": memory}
    wrapped = program.replace("    action,", "    with torch.no_grad():\n        action,")
    assert outcome(texts, ["a.py"]).sources == {"a.py": wrapped}


def test_a_mean_of_gradient_norms_is_converted_too():
    program = f"""{HEAD}
net, norms = nn.Linear(3, 1), []
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for x in torch.rand(9, 3):
    optimizer.zero_grad()
    net(x).sum().backward()
    norm = nn.utils.clip_grad_norm_(net.parameters(), 1)
    norms.append(norm)
    optimizer.step()
print(np.mean([sum(norms) / len(norms)]))
"""
    text, _ = fix_source(program, unsafe_fixes=True)
    assert text == program.replace("sum(norms) / len(norms)", "(sum(norms) / len(norms)).item()")


def test_a_slice_is_cloned_beside_its_write_and_not_inside_the_layer():
    program = f"""{HEAD}
class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(3)
    def forward(self, x):
        return self.norm(x)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.mixer = nn.Linear(3, 3), Mixer()
    def forward(self, x, count):
        h = self.fc(x)
        for i in range(count):
            h[:, i] = self.mixer(h[:, i])
        return h
"""
    assert fix_source(program)[0] == program.replace("(h[:, i])", "(h[:, i].clone())")


def test_a_clone_comes_with_the_plain_form_and_the_reason_against_it():
    program = f"{HEAD}h = kept = nn.Linear(3, 3)(torch.ones(3)).relu()\nh += 1\n"
    (finding,) = outcome({"a.py": program + "(h * kept).sum().backward()\n"}, ["a.py"]).findings
    (other,) = finding.alternatives
    assert ".clone()" in finding.fix.changes[0].after
    assert "h = h + 1" in other.changes[0].after
    assert (other.safety, other.effect[:18]) == ("unsafe", "The results change")


def test_the_suppression_of_boxes_is_not_taken_for_training():
    program = f"""{HEAD}import torchvision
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


def test_a_replay_memory_gives_up_its_oldest_entries_in_every_update():
    program = f"""{HEAD}
encoder, head, memory = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), nn.Linear(3, 1), []
optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], 0.1)
for episode in torch.rand(9, 4, 3):
    for seen in episode:
        memory.append((encoder(seen), 1.0))
    rows = [memory[n][0] for n in np.random.choice(len(memory), 8)]
    optimizer.zero_grad()
    head(torch.stack(rows)).sum().backward()
    optimizer.step()
"""
    assert [each.rule for each in fix_source(program)[1]] == ["stored-graph"]


def test_a_large_model_is_followed_in_each_round_of_a_loop_within_forward():
    program = f"""{HEAD}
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


def test_a_write_inside_an_expression_loses_its_underscore_if_no_copy_is_proved():
    program = f"""{HEAD}
def overlap(chance, truth):
    return torch.sum(chance.mul_(truth)) / chance.sum()
"""
    loss = f"""{HEAD}from a import overlap
class Loss(nn.Module):
    def forward(self, score, truth):
        self.chance = score.sigmoid()
        return overlap(self.chance, truth)
"""
    (finding,) = outcome({"a.py": program, "loss.py": loss}, ["a.py"]).findings
    assert "chance.mul(truth)" in finding.fix.changes[0].after
    given_up = {"a.py": program, "loss.py": loss.replace("self.chance", "chance")}
    assert "chance = chance.clone()" in outcome(given_up, ["a.py"]).sources["a.py"]


def test_a_graph_that_all_agents_share_gives_no_agent_a_second_turn():
    program = f"""{HEAD}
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


@pytest.mark.parametrize("is_handed_on", [False, True])
def test_only_a_graph_that_another_pass_may_reach_keeps_its_retain_graph(is_handed_on):
    loops = f"""\
import unseen
def train(encoder, head, optimizer, x):
    features = encoder(x)
    unseen.keep({"features" if is_handed_on else "x.shape"})
    features.sum().backward(retain_graph=True)
    optimizer.step()
    optimizer.zero_grad()
    head(features).sum().backward()
    optimizer.step()
def other(loss):
    loss.backward()
"""
    script = f"""{HEAD}from loops import train, other
encoder, head = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), nn.Linear(3, 1)
train(encoder, head, torch.optim.SGD(encoder.parameters(), 0.1), torch.rand(2, 3))
"""
    fixed = outcome({"main.py": script, "loops.py": loops}, ["main.py", "loops.py"]).sources
    assert fixed["loops.py"].count("features = encoder(x)") == 2
    assert ("retain_graph" in fixed["loops.py"]) == is_handed_on


def test_a_modules_own_statement_is_repaired_once_for_all_that_use_its_variable():
    text = """\
import torch
net = torch.nn.Linear(3, 3)
def update(x):
    net(x).sum().backward()
update(torch.ones(3))
net.weight += 1
"""
    assert repair({"main.py": text}, ["main.py"]).sources["main.py"].count("no_grad") == 1
