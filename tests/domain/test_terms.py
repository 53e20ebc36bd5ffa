"""Two values have one term in the model exactly when torch gives them the same numbers.

The prover refutes an edit by terms that differ, so whatever changes a number must change a term.
"""

import pytest
from snippets import equal_in_model, equal_in_torch

pytestmark = pytest.mark.filterwarnings("ignore")


def passes(first, second):
    """The weight's gradient after each of two pieces of code."""
    return f"{first}\na = take_gradient()\n{second}\nb = take_gradient()"


PLAIN = "net(x).sum().backward()"
INNER = "h = net(x)\n{}\nh.sum().backward()"
GRAD = "torch.autograd.grad(net(x), net.weight, {})[0]"
SEEN = "seen = []\n"
NORM = "norm = nn.BatchNorm1d(4)\n"
STATISTICS = "mean, var = torch.zeros(4), torch.ones(4)\na = mean.clone()\n"
ARRAY = "v = np.ones(3)\nt, other = torch.from_numpy(v), torch.from_numpy(v)\na = other.clone()\n"
WEIGHT = "a = net.weight.detach().clone()\n{}\nb = net.weight.detach()"
RATE = "a = opt.param_groups[0]['lr']\n{}\nb = opt.param_groups[0]['lr']"
SCHEDULER = "scheduler = torch.optim.lr_scheduler.ExponentialLR({}, 0.5)\nscheduler.step()"


def twins(change):
    """The weights after the same update of two copies, with a change made to the second."""
    return f"""
twin = copy.deepcopy(net)
twin_opt = torch.optim.SGD(twin.parameters(), lr=0.1)
net.weight.grad, twin.weight.grad = x.clone(), x.clone()
{change}
opt.step(); twin_opt.step()
a, b = net.weight, twin.weight
"""


EQUAL = {
    "a parameter that is taken out of its group": WEIGHT.format(
        f"opt.param_groups[0]['params'] = [net.bias]\n{PLAIN}\nopt.step()"
    ),
    "the same pass twice": passes(PLAIN, PLAIN),
    "a clone passes the gradient on": passes(PLAIN, "net(x).clone().sum().backward()"),
    "two passes add up to one on the sum": passes(
        f"{PLAIN}\nnet(x).mean().backward()", "(net(x).sum() + net(x).mean()).backward()"
    ),
    "in place or not": passes(INNER.format("h *= 2"), INNER.format("h = h * 2")),
    "one seed, by position and by name": passes(
        "net(x).backward(x)", "net(x).backward(gradient=x)"
    ),
    "a seed of None is none": passes(PLAIN, "net(x).sum().backward(None)"),
    "grad_outputs, by position and by name": (
        f"a, b = {GRAD.format('x')}, {GRAD.format('grad_outputs=x')}"
    ),
    "autograd.grad leaves .grad alone": passes(PLAIN, f"{PLAIN}\n{GRAD.format('x')}"),
    "inputs= leaves the others alone": passes(
        PLAIN, f"{PLAIN}\nnet(x).sum().backward(inputs=[net.bias])"
    ),
    "a hook that only looks": passes(PLAIN, INNER.format("h.register_hook(lambda g: None)")),
    "a hook that was removed": passes(
        PLAIN, INNER.format("h.register_hook(lambda g: g * 2).remove()")
    ),
    "a hook is given what retain_grad keeps": SEEN
    + "h = net(x)\nh.retain_grad()\nh.register_hook(seen.append)\nh.pow(2).sum().backward()\n"
    + "a, b = h.grad, seen[0]",
    "a hook after accumulation sees the sum": SEEN
    + "net.weight.register_post_accumulate_grad_hook(lambda p: seen.append(p.grad.clone()))\n"
    + f"{PLAIN}\n{PLAIN}\na, b = seen[1], take_gradient()",
    "a forward hook is given the input": SEEN
    + "net.register_forward_hook(lambda m, i, o: seen.append(i[0]))\nnet(x)\na, b = x, seen[0]",
    "a pre-hook replaces the input": (
        "a = net(x * 2)\nnet.register_forward_pre_hook(lambda m, i: i[0] * 2)\nb = net(x)"
    ),
    "a pre-hook with keywords replaces it too": "a = net(x * 2)\n"
    "net.register_forward_pre_hook(lambda m, i, k: ((i[0] * 2,), k), with_kwargs=True)\nb = net(x)",
    "a forward hook replaces the output": (
        "a = net(x) * 2\nnet.register_forward_hook(lambda m, i, o: o * 2)\nb = net(x)"
    ),
    "calling forward skips the hooks": (
        "a = net(x)\nnet.register_forward_hook(lambda m, i, o: o * 2)\nb = net.forward(x)"
    ),
    "a step's pre-hook sees the old weights": SEEN
    + "opt.register_step_pre_hook(lambda *_: seen.append(net.weight.clone()))\n"
    + f"a = net.weight.clone()\n{PLAIN}\nopt.step()\nb = seen[0]",
    "a step's post-hook sees the new weights": SEEN
    + "opt.register_step_post_hook(lambda *_: seen.append(net.weight.clone()))\n"
    + f"{PLAIN}\nopt.step()\na, b = net.weight, seen[0]",
    "a write to one row leaves another": "a = x[0].clone()\nx[1] += 1\nb = x[0]",
    "a write to a copy leaves the original": "a = x.clone()\nx.clone().add_(1)\nb = x",
    "a norm in eval mode keeps its statistics": NORM
    + "a = norm.running_mean.clone()\nnorm.eval()(x)\nb = norm.running_mean",
    "a norm in training ignores its statistics": NORM + "a, b = norm(x), norm(x)",
    "so does F.batch_norm in eval mode": STATISTICS
    + "F.batch_norm(x, mean, var, training=False)\nb = mean",
    "a step without gradients": WEIGHT.format("opt.step()"),
    "a step after zero_grad": WEIGHT.format(f"{PLAIN}\nopt.zero_grad()\nopt.step()"),
    "a frozen weight does not learn": WEIGHT.format(
        f"net.weight.requires_grad_(False)\n{PLAIN}\nopt.step()"
    ),
    "the same update of two copies": twins(""),
    "another optimizer's scheduler": RATE.format(
        SCHEDULER.format("torch.optim.SGD(nn.Linear(1, 1).parameters())")
    ),
}

DIFFERENT = {
    "two losses": passes(PLAIN, "net(x).mean().backward()"),
    "gradients accumulate": passes(PLAIN, f"{PLAIN}\n{PLAIN}"),
    "a detached factor": passes(
        "h = net(x)\n(h * h).sum().backward()", "h = net(x)\n(h * h.detach()).sum().backward()"
    ),
    "gradient=": passes("net(x).backward(gradient=x)", "net(x).backward(gradient=x * 2)"),
    "grad_tensors=": passes(
        "torch.autograd.backward([net(x)], grad_tensors=[x])",
        "torch.autograd.backward([net(x)], grad_tensors=[x * 2])",
    ),
    "grad_outputs=": f"a, b = {GRAD.format('grad_outputs=x')}, {GRAD.format('grad_outputs=x * 2')}",
    "the name of a keyword": "a, b = x.clamp(min=0.1), x.clamp(max=0.1)",
    "a tensor's hook": passes(PLAIN, INNER.format("h.register_hook(lambda g: g * 2)")),
    "a weight's hook": passes(PLAIN, f"net.weight.register_hook(lambda g: g * 2)\n{PLAIN}"),
    "a module's backward pre-hook": passes(
        PLAIN, f"net.register_full_backward_pre_hook(lambda m, g: (g[0] * 2,))\n{PLAIN}"
    ),
    "a module's backward hook": "act = nn.Tanh()\n"
    + passes(
        "act(net(x)).sum().backward()",
        "act.register_full_backward_hook(lambda m, i, o: (i[0] * 2,))\n"
        "act(net(x)).sum().backward()",
    ),
    "a step inside a hook": WEIGHT.format(
        f"net.weight.register_post_accumulate_grad_hook(lambda p: opt.step())\n{PLAIN}"
    ),
    "a retained gradient accumulates": "h = net(x)\nh.retain_grad()\n"
    "h.sum().backward(retain_graph=True)\na = h.grad.clone()\nh.sum().backward()\nb = h.grad",
    "clipping": passes(PLAIN, f"{PLAIN}\nnn.utils.clip_grad_norm_(net.parameters(), 0.01)"),
    "a write to .grad": passes(PLAIN, f"{PLAIN}\nnet.weight.grad.mul_(2)"),
    "a write through a view": "a = x.clone()\nx.view(16)[0] = 5\nb = x",
    "a write to the base of a view": "b = x.t()\na = b.clone()\nx += 1",
    "a write through .data": "a = x.clone()\nx.data.add_(1)\nb = x",
    "a write through another tensor on one array": ARRAY + "t += 1\nb = other",
    "each draw": "a, b = torch.rand(4), torch.rand(4)",
    "each dropout": "a, b = F.dropout(x), F.dropout(x)",
    "a norm in training moves its statistics": NORM
    + "a = norm.running_mean.clone()\nnorm(x)\nb = norm.running_mean",
    "even without gradients": NORM
    + "a = norm.eval()(x)\nwith torch.no_grad():\n    norm.train()(x)\nb = norm.eval()(x)",
    "the mode of a norm": NORM + "a, b = norm.eval()(x), norm.train()(x)",
    "F.batch_norm in training": STATISTICS + "F.batch_norm(x, mean, var, training=True)\nb = mean",
    "a step": WEIGHT.format(f"{PLAIN}\nopt.step()"),
    "a step's closure": WEIGHT.format(f"opt.step(lambda: {PLAIN})"),
    "a group that is added": WEIGHT.format(
        "late = torch.optim.SGD([net.bias], lr=0.1)\n"
        f"late.add_param_group({{'params': [net.weight]}})\n{PLAIN}\nlate.step()"
    ),
    "a parameter that is put in a group by hand": WEIGHT.format(
        "late = torch.optim.SGD([net.bias], lr=0.1)\n"
        f"late.param_groups[0]['params'].append(net.weight)\n{PLAIN}\nlate.step()"
    ),
    "zero_grad clears it too": passes(
        PLAIN + "\n" + PLAIN,
        "late = torch.optim.SGD([net.bias], lr=0.1)\n"
        f"late.param_groups[0]['params'] += [net.weight]\n{PLAIN}\nlate.zero_grad()\n{PLAIN}",
    ),
    "loading weights": WEIGHT.format("net.load_state_dict(nn.Linear(4, 4).state_dict())"),
    "initialising": WEIGHT.format("nn.init.normal_(net.weight)"),
    "a rate set in param_groups": twins("twin_opt.param_groups[0]['lr'] = 0.5"),
    "a scheduler changes the step": twins(SCHEDULER.format("twin_opt")),
    "a scheduler changes param_groups": RATE.format(SCHEDULER.format("opt")),
}


@pytest.mark.parametrize("code", EQUAL.values(), ids=EQUAL)
def test_equal(code):
    assert equal_in_torch(code)
    assert equal_in_model(code)


@pytest.mark.parametrize("code", DIFFERENT.values(), ids=DIFFERENT)
def test_different(code):
    assert not equal_in_torch(code)
    assert not equal_in_model(code)
