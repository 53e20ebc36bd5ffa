"""What the index takes for a write, a flag, a step and a backward pass."""

import ast

import pytest

from autofix.index.project import Project
from autofix.index.sites import SiteKind, array_calls, sites_in
from autofix.syntax.source import Source

SITES = {
    SiteKind.WRITE: [
        "x += 1",
        "x += len(y)",
        "x[i] = 0",
        "x[top : top + height,\n  left:right] = 0",
        "x[names['(']] = 0",
        "torch.add(x, y, out = x)",
        "x[i], y = y, x[i]",
        "[x[0], y] = pair",
        "for x[0] in y: pass",
        "x.mul_ (2)",
        "torch._foreach_mul_(xs, 2)",
        "total = 0; total += loss",
        "xs = [a, b]; xs[0] += 1",
        "xs = [a, b]; xs[0][1] = 1",
        "x = {}; x = make(); x[0] = 1",
        "n = 0; m = 0; n += m; m += loss",
    ],
    SiteKind.FLAG: [
        "ReLU(inplace=True)",
        "ReLU(inplace=options.fast)",
        "nn.ReLU(True)",
        "LeakyReLU(0.2, True)",
        "layer.inplace = True",
        "act = torch.relu_",
        "nn.Embedding(3, 3, max_norm=1)",
    ],
    SiteKind.STEP: ["optimizer.step()"],
    SiteKind.BACKWARD: ["loss.backward()", "torch.autograd.grad(y, x)", "trainer.fit(model)"],
    SiteKind.CONVERSION: ["y.cpu().numpy()"],
    None: [
        "parts: list[Tensor] = []",
        "y = torch.cat([x, y], dim=1)",
        "Linear(3, 3, bias=True)",
        "ReLU(inplace=False)",
        "ctx.save_for_backward(x)",
        "x.requires_grad_()",
        "super().__init__()",
        "log['loss'] = 1",
        "names += ['a']",
        "text += f'{x}'",
        "n = 0; n += 1",
        "total = 0.0; total += loss.item() * len(x)",
        "seen = {}; seen[x] = 1",
        "table = np.zeros(3); table[0] += x",
        "y.detach().cpu().numpy()",
        "'x += 1'  # x[0] = 1",
    ],
}


@pytest.mark.parametrize(("kind", "text"), [(k, each) for k, all in SITES.items() for each in all])
def test_the_kind_of_a_site(kind, text):
    source = Source("a.py", text)
    assert {each for _, each in sites_in(source, source.tree)} == {kind} - {None}


@pytest.mark.parametrize(
    ("body", "may_train"),
    [
        ("KMeans(2).fit(x)", False),
        ("probe = svm.SVC(); probe.fit(x)", False),
        ("probe = svm.SVC(); probe = Trainer(); probe.fit(x)", True),
        ("x = x or svm.SVC(); x.fit(net)", True),
        ("Trainer().fit(x)", True),
        ("trainer.fit(x)", True),
    ],
)
def test_an_estimator_of_scikit_learn_runs_no_backward_pass(body, may_train):
    text = f"from sklearn import svm\ndef f(x):\n from sklearn.cluster import KMeans\n {body}\n"
    functions = Project({"a.py": text}).facts_of("a.py").functions
    assert any(each.has(SiteKind.BACKWARD) for each in functions) == may_train


def test_parents_that_are_linked_on_demand_are_the_true_ones():
    source = Source("a.py", "@wrap(1)\ndef f(x):\n    return [y for y in x]\na = (1,\n 2); b = 3\n")
    for node in reversed(list(ast.walk(source.tree))):
        for child in ast.iter_child_nodes(node):
            assert isinstance(child, ast.expr_context) or source.parents[child] is node
    assert source.tree not in source.parents


@pytest.mark.parametrize(
    ("made", "is_leaf"),
    [
        ("x = torch.ones(3, requires_grad=True)", True),
        ("x = torch.ones(\n    3,\n    requires_grad = True,\n)", True),
        ("w = Parameter(v); x = Variable(torch.ones(3), requires_grad=True)", True),
        ("x = nn.Parameter(torch.ones(3), requires_grad=True)", False),
        ("x = torch.nn.Parameter(\n    torch.ones(3, requires_grad=True)\n)", False),
        ("x = torch.ones(3)  # requires_grad=True", False),
    ],
)
def test_a_call_of_numpy_is_a_site_beside_a_leaf_in_any_layout(made, is_leaf):
    source = Source("a.py", f"{made}\nnp.asarray(x)\n")
    assert bool(array_calls(source, source.tree)) == is_leaf
