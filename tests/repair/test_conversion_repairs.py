"""The repairs of a tensor that is handed to numpy while it needs a gradient."""

from autofix.api import fix_source
from autofix.engine.fixpoint import Options, repair

HEAD = "import numpy as np\nimport torch\nfrom torch import nn\n"


def outcome(texts, targets):
    return repair(texts, targets, Options(unsafe_fixes=True, debug=True))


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
