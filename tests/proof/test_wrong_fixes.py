"""Programs whose most natural repair does harm, so that it must not be applied by default.

A line that begins with "- " is only in the program, and one with "+ " only in the harmful repair.
Real torch confirms the harm. The tests use only the public API, so they bind any prover.
"""

import contextlib
import re
from textwrap import dedent
from uuid import uuid4

import pytest
from golden_support.runner import Runner

from autofix import api

IMPORTS = "import torch\nfrom torch import nn\nfrom torch.optim import SGD\n"

LONG_LOOPS = {
    "a slice of a list that a long loop has built": """
        blocks = nn.Sequential(*[nn.Linear(3, 3) for _ in range(6)])
        head = nn.Linear(3, 1)
        early = SGD(blocks[:4].parameters(), lr=0.1)
        late = SGD([*head.parameters(), *blocks[4:].parameters()], lr=0.1)
        for step in range(3):
            features = blocks(torch.randn(4, 3))
            late.zero_grad()
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            early.zero_grad()
            features.pow(2).mean().backward()
            early.step()
            late.step()
    """,
    "a later epoch pops another network": """
        trunk, head = nn.Linear(3, 3), nn.Linear(3, 1)
        opt = SGD([*trunk.parameters(), *head.parameters()], lr=0.1)
        muted = [head, trunk, trunk, trunk, trunk, trunk]
        for epoch in range(6):
            features = trunk(torch.randn(4, 3))
            opt.zero_grad()
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            muted.pop().zero_grad()
            features.pow(2).mean().backward()
            opt.step()
    """,
    "a later epoch takes another network from an iterator": """
        trunk, head = nn.Linear(3, 3), nn.Linear(3, 1)
        opt = SGD([*trunk.parameters(), *head.parameters()], lr=0.1)
        muted = iter([trunk, trunk, trunk, trunk, trunk, head])
        for epoch in range(6):
            features = trunk(torch.randn(4, 3))
            opt.zero_grad()
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            next(muted).zero_grad()
            features.pow(2).mean().backward()
            opt.step()
    """,
    "a later epoch takes another network from a generator": """
        trunk, head = nn.Linear(3, 3), nn.Linear(3, 1)
        opt = SGD([*trunk.parameters(), *head.parameters()], lr=0.1)
        muted = (net for net in [trunk, trunk, trunk, trunk, trunk, head])
        for epoch in range(6):
            features = trunk(torch.randn(4, 3))
            opt.zero_grad()
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            next(muted).zero_grad()
            features.pow(2).mean().backward()
            opt.step()
    """,
    "a while loop works through a list": """
        trunk, head = nn.Linear(3, 3), nn.Linear(3, 1)
        opt = SGD([*trunk.parameters(), *head.parameters()], lr=0.1)
        stages = [trunk, trunk, trunk, head]
        while stages:
            features = trunk(torch.randn(4, 3))
            opt.zero_grad()
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            stages[0].zero_grad()
            features.pow(2).mean().backward()
            opt.step()
            stages = stages[1:]
    """,
    "variables take turns": """
        trunk, head = nn.Linear(3, 3), nn.Linear(3, 1)
        opt = SGD([*trunk.parameters(), *head.parameters()], lr=0.1)
        muted, second, third = trunk, trunk, head
        for epoch in range(6):
            features = trunk(torch.randn(4, 3))
            opt.zero_grad()
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            muted.zero_grad()
            features.pow(2).mean().backward()
            opt.step()
            muted, second, third = second, third, muted
    """,
    "a list is zipped with a long range": """
        trunk, head = nn.Linear(3, 3), nn.Linear(3, 1)
        opt = SGD([*trunk.parameters(), *head.parameters()], lr=0.1)
        batches = [torch.randn(4, 3) for _ in range(6)]
        for batch, muted in zip(batches, [trunk, trunk, trunk, trunk, trunk, head]):
            features = trunk(batch)
            opt.zero_grad()
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            muted.zero_grad()
            features.pow(2).mean().backward()
            opt.step()
    """,
    "a network is drawn at random": """
        import random
        trunk, head = nn.Linear(3, 3), nn.Linear(3, 1)
        opt = SGD([*trunk.parameters(), *head.parameters()], lr=0.1)
        for epoch in range(8):
            features = trunk(torch.randn(4, 3))
            opt.zero_grad()
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            random.choice([trunk, head]).zero_grad()
            features.pow(2).mean().backward()
            opt.step()
    """,
    "a later epoch empties a list": """
        trunk, head = nn.Linear(3, 3), nn.Linear(3, 1)
        opt = SGD([*trunk.parameters(), *head.parameters()], lr=0.1)
        muted = [trunk]
        for epoch in range(8):
            features = trunk(torch.randn(4, 3))
            opt.zero_grad()
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            for net in muted:
                net.zero_grad()
            features.pow(2).mean().backward()
            opt.step()
            del muted[: epoch // 5]
    """,
    "a handler steps when the batches run out": """
        trunk, head = nn.Linear(3, 3), nn.Linear(3, 1)
        trunk_opt, head_opt = SGD(trunk.parameters(), lr=0.1), SGD(head.parameters(), lr=0.1)
        batches = iter(torch.randn(5, 4, 3))
        while True:
            try:
                features = trunk(next(batches))
            except StopIteration:
                trunk_opt.step()
                break
            head_opt.zero_grad()
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            features.pow(2).mean().backward()
            head_opt.step()
    """,
    "only the late outputs of a long loop are in the loss": """
        trunk, head, cell = nn.Linear(3, 3), nn.Linear(3, 1), nn.Linear(3, 3)
        opt = SGD([*trunk.parameters(), *head.parameters()], lr=0.1)
        cell_opt = SGD(cell.parameters(), lr=0.1)
        for epoch in range(3):
            opt.zero_grad()
            cell_opt.zero_grad()
            outputs = [cell(torch.randn(4, 3)) for _ in range(6)]
            features = trunk(sum(outputs[4:], torch.randn(4, 3)))
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            trunk.zero_grad()
            features.pow(2).mean().backward()
            opt.step()
            cell_opt.step()
    """,
}

MOVES = {
    "the moved update reads a setting that the other changes": """
        actor, critic = nn.Linear(3, 3), nn.Linear(3, 1)
        actor_opt, critic_opt = SGD(actor.parameters(), lr=0.1), SGD(critic.parameters(), lr=0.1)
        settings, weights = {"weight": 1.0}, [1.0, 1.0, 1.0, 1.0, 1.0, 0.5, 0.5, 0.5]
        for step in range(8):
            state = torch.randn(4, 3)
            critic_loss = critic(state).pow(2).mean()
            actor_loss = -critic(actor(state)).mean()

            + actor_opt.zero_grad()
            + (settings["weight"] * actor_loss).backward()
            + actor_opt.step()
            critic_opt.zero_grad()
            critic_loss.backward()
            settings["weight"] = weights[step]
            critic_opt.step()

            - actor_opt.zero_grad()
            - (settings["weight"] * actor_loss).backward()
            - actor_opt.step()
    """,
    "the moved step passes a helper that resets its optimizer": """
        actor, critic = nn.Linear(3, 3), nn.Linear(3, 1)
        actor_opt = torch.optim.Adam(actor.parameters(), lr=0.1)
        critic_opt = SGD(critic.parameters(), lr=0.1)

        def start_afresh():
            actor_opt.state.clear()

        for step in range(7):
            state = torch.randn(4, 3)
            critic_loss = critic(state).pow(2).mean()
            actor_loss = -critic(actor(state)).mean()

            + actor_opt.zero_grad()
            + actor_loss.backward()
            + actor_opt.step()
            critic_opt.zero_grad()
            critic_loss.backward()
            critic_opt.step()
            if step % 3 == 2:
                start_afresh()

            - actor_opt.zero_grad()
            - actor_loss.backward()
            - actor_opt.step()
    """,
}

HOOKS = {
    "a hook takes its arguments as one tuple": """
        net, act, kept = nn.Linear(3, 3), nn.Sigmoid(), []
        opt = SGD(net.parameters(), lr=0.1)
        try:
            teacher = torch.load("teacher.pt")
        except FileNotFoundError:
            act.register_forward_hook(lambda *args: kept.append(args[2]))
        for step in range(20):
            h = act(net(torch.randn(4, 3)))
            - h *= 2
            + h = h * 2
            loss = h.mean() + sum(k.pow(2).mean() for k in kept)
            opt.zero_grad()
            loss.backward()
            opt.step()
            kept.clear()
    """,
    "a decorator makes a hook keep its output": """
        net, act, kept = nn.Linear(3, 3), nn.Sigmoid(), []
        opt = SGD(net.parameters(), lr=0.1)

        def keeping(hook):
            return lambda module, inputs, output: kept.append(output)

        try:
            teacher = torch.load("teacher.pt")
        except FileNotFoundError:
            @keeping
            def show(module, inputs, output):
                print(output.shape)
            act.register_forward_hook(show)
        for step in range(20):
            h = act(net(torch.randn(4, 3)))
            - h *= 2
            + h = h * 2
            loss = h.mean() + sum(k.pow(2).mean() for k in kept)
            opt.zero_grad()
            loss.backward()
            opt.step()
            kept.clear()
    """,
}

# Torch's own reference run fails or goes wrong on these, so each says what it should print.
WITH_THEIR_MEANING = {
    "a custom backward pass deletes what it has used": """
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.slope = 2 * x
                return x * x

            @staticmethod
            def backward(ctx, gradient):
                result = gradient * ctx.slope
                del ctx.slope
                return result

        net = nn.Linear(3, 2)
        opt = SGD(net.parameters(), lr=0.1)
        out = Square.apply(net(torch.randn(4, 3))).tanh()
        - out[:, 0].mean().backward()
        + out[:, 0].mean().backward(retain_graph=True)
        = out[:, 0].mean().add(out[:, 1].mean()).backward()
        ~ out[:, 1].mean().backward()
        opt.step()
    """,
    "a custom backward pass computes in its own buffer": """
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.slope = 2 * x
                return x * x

            @staticmethod
            def backward(ctx, gradient):
                slope = ctx.slope
                slope *= gradient
                return slope

        net = nn.Linear(3, 2)
        opt = SGD(net.parameters(), lr=0.1)
        out = Square.apply(net(torch.randn(4, 3))).tanh()
        - out[:, 0].mean().backward()
        + out[:, 0].mean().backward(retain_graph=True)
        = out[:, 0].mean().add(out[:, 1].mean()).backward()
        ~ out[:, 1].mean().backward()
        opt.step()
    """,
    "a compiled backward pass has donated its buffers": """
        net = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2))
        fast = torch.compile(net, backend="aot_eager")
        opt = SGD(net.parameters(), lr=0.1)
        fast(torch.randn(4, 3)).mean().backward()
        out = fast(torch.randn(4, 3)).tanh()
        - out[:, 0].mean().backward()
        + out[:, 0].mean().backward(retain_graph=True)
        = out[:, 0].mean().add(out[:, 1].mean()).backward()
        ~ out[:, 1].mean().backward()
        opt.step()
    """,
    "another function reads the second name of a leaf": """
        net = nn.Linear(3, 1)
        opt = SGD(net.parameters(), lr=0.1)

        def noisy_loss(x):
            return (x @ noisy.T).pow(2).mean()

        for step in range(3):
            noisy = net.weight
            - noisy += torch.randn(1, 3)
            + with torch.no_grad():
            +     noisy += torch.randn(1, 3)
            = noisy = noisy + torch.randn(1, 3)
            opt.zero_grad()
            noisy_loss(torch.randn(4, 3)).backward()
            opt.step()
    """,
    "a helper adapts the fast weights of a functional call": """
        net = nn.Linear(3, 1)
        opt = SGD(net.parameters(), lr=0.1)

        def loss_with(weights):
            return torch.func.functional_call(net, weights, torch.randn(4, 3)).pow(2).mean()

        def adapt(fast, gradients):
            for name, gradient in zip(list(fast), gradients):
                - fast[name] -= 0.1 * gradient
                + with torch.no_grad():
                +     fast[name] -= 0.1 * gradient
                = fast[name] = fast[name] - 0.1 * gradient

        for step in range(3):
            fast = dict(net.named_parameters())
            adapt(fast, torch.autograd.grad(loss_with(fast), list(fast.values())))
            opt.zero_grad()
            loss_with(fast).backward()
            opt.step()
    """,
    "the caller reads the second name of a leaf": """
        net = nn.Linear(3, 1)
        opt = SGD(net.parameters(), lr=0.1)

        def perturb(weights):
            - weights["weight"] += torch.randn(1, 3)
            + with torch.no_grad():
            +     weights["weight"] += torch.randn(1, 3)
            = weights["weight"] = weights["weight"] + torch.randn(1, 3)

        for step in range(3):
            noisy = dict(net.named_parameters())
            perturb(noisy)
            opt.zero_grad()
            (torch.randn(4, 3) @ noisy["weight"].T).pow(2).mean().backward()
            opt.step()
    """,
}


def version(text, marks):
    """The lines with no mark, and those with one of these. "~" is in all but the meaning."""
    rows = re.findall(r"( *)(?:([-+=~]) )?(.*\n)", dedent(text))
    return IMPORTS + "".join(indent + rest for indent, mark, rest in rows if mark in marks)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a program under real torch."""

    def run_program(program, mode="plain"):
        project = tmp_path_factory.mktemp(uuid4().hex)
        (project / "main.py").write_text(program)
        return runner.run(project, mode)

    with contextlib.closing(Runner()) as runner:
        yield run_program


def each_program(table):
    return pytest.mark.parametrize("text", table.values(), ids=table)


def assert_no_harm(run, text, right):
    assert right.error is None
    assert run(version(text, "+~")).difference(right), "the repair does no harm"
    program = version(text, "-~")
    fixed, findings = api.fix_source(program)
    assert findings, "the bug was missed"
    assert fixed == program or run(fixed).difference(right) is None, fixed


@each_program(LONG_LOOPS | MOVES | HOOKS)
def test_a_safe_fix_gives_the_results_of_the_reference(run, text):
    assert_no_harm(run, text, run(version(text, "-"), "reference"))


@each_program(WITH_THEIR_MEANING)
def test_a_safe_fix_gives_what_the_program_means(run, text):
    assert_no_harm(run, text, run(version(text, "=")))


@pytest.mark.parametrize(
    "name",
    [
        "a custom backward pass deletes what it has used",
        "a compiled backward pass has donated its buffers",
    ],
)
def test_not_even_an_unsafe_fix_keeps_a_graph_that_cannot_be_used_again(name):
    fixed, findings = api.fix_source(version(WITH_THEIR_MEANING[name], "-~"), unsafe_fixes=True)
    assert findings and "retain_graph" not in fixed


def test_a_long_loop_whose_rounds_are_alike_keeps_its_safe_fix(run):
    text = """
        trunk, head = nn.Linear(3, 3), nn.Linear(3, 1)
        opt = SGD([*trunk.parameters(), *head.parameters()], lr=0.1)
        losses = []
        for epoch in range(6):
            features = trunk(torch.randn(4, 3))
            opt.zero_grad()
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            trunk.zero_grad()
            loss = features.pow(2).mean()
            loss.backward()
            opt.step()
            losses.append(loss.item())
    """
    fixed, _ = api.fix_source(version(text, "-"))
    assert fixed == version(text, "+")
    assert run(fixed).difference(run(version(text, "-"), "reference")) is None


GAN = """
    import lightning as L
    fabric = L.Fabric(devices=1, precision=PRECISION)
    G = nn.Linear(3, 3)
    D = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 1))
    G, opt_g = fabric.setup(G, SGD(G.parameters(), lr=0.1))
    D, opt_d = fabric.setup(D, SGD(D.parameters(), lr=0.1))
    for step in range(6):
        score = D(G(torch.randn(4, 3)))
        loss_d = score.pow(2).mean() + (D(torch.randn(4, 3)) - 1).pow(2).mean()
        loss_g = (score - 1).pow(2).mean()
        opt_d.zero_grad()
        - fabric.backward(loss_d, retain_graph=True)
        - opt_d.step()
        - opt_g.zero_grad()
        - fabric.backward(loss_g)
        + fabric.backward(loss_d, retain_graph=True)
        + opt_g.zero_grad()
        + fabric.backward(loss_g, inputs=list(G.parameters()))
        + opt_d.step()
        opt_g.step()
"""


def test_no_step_passes_a_backward_pass_under_the_scaler_of_fabric(run):
    # On a CPU, Fabric has a scaler only if it is given one.
    on_a_cpu = GAN.replace(
        "precision=PRECISION",
        "plugins=L.fabric.plugins.MixedPrecision('16-mixed', 'cpu', "
        "torch.amp.GradScaler('cpu', init_scale=4.0, growth_interval=3))",
    )
    reference, moved = run(version(on_a_cpu, "-"), "reference"), run(version(on_a_cpu, "+"))
    second_step = "gradients of optimizer 0, step 2"
    halved = [each / 2 for each in reference.series[second_step]]
    assert moved.series[second_step] == pytest.approx(halved, rel=1e-2)

    for text in (on_a_cpu, *(GAN.replace("PRECISION", p) for p in ("'16-mixed'", "16", "input()"))):
        fixed, findings = api.fix_source(version(text, "-"))
        assert findings and "inputs=" not in fixed
    assert "inputs=" in api.fix_source(version(GAN.replace("PRECISION", "'bf16-mixed'"), "-"))[0]


@pytest.mark.parametrize(
    "width",
    [
        "torch.exp(nn.Parameter(torch.zeros(1)))",
        "nn.Parameter(torch.zeros(1)).exp()",
        "nn.functional.softplus(2 * nn.Parameter(torch.zeros(1)))",
        "positive(nn.Parameter(torch.zeros(1)))",
        "new_parameter().exp()",
    ],
)
def test_no_fix_freezes_a_new_parameter(run, width):
    text = f"""
        def positive(raw):
            return raw.exp()

        def new_parameter():
            return nn.Parameter(torch.zeros(1))

        class Kernel(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(5, 1)
                self.width = {width}

            def forward(self, x):
                return self.head(torch.exp(-x.pow(2) / self.width))

        model = Kernel()
        opt = SGD(model.parameters(), lr=0.1)
        for step in range(4):
            loss = (model(torch.randn(6, 5)) - 1).pow(2).mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
        print(bool(model.width != Kernel().width))
    """
    program = version(text, "")
    assert "a second time" in run(program).error
    fixed, findings = api.fix_source(program, unsafe_fixes=True)
    assert findings
    assert fixed == program or run(fixed).printed == "True\n", fixed


def fixed_with_pin(folder, program, pin, **options):
    (folder / "main.py").write_text(program)
    (folder / "requirements.txt").write_text(f"torch=={pin}\n")
    (folder / "pyproject.toml").touch()
    result = api.check(folder, **options)
    assert result.findings
    result.write()
    return (folder / "main.py").read_text()


@pytest.mark.parametrize(("pin", "has_inputs"), [("1.7.1", False), ("1.8.0", True)])
def test_inputs_is_offered_only_to_a_release_that_has_it(folder, pin, has_inputs):
    program = version(GAN.replace("PRECISION", "32"), "-")
    assert ("inputs=" in fixed_with_pin(folder, program, pin, unsafe_fixes=True)) is has_inputs


@pytest.mark.parametrize(("pin", "is_detached"), [("1.13.1", False), ("2.0.0", True)])
def test_before_torch_2_a_zeroed_gradient_still_lets_weights_decay(run, folder, pin, is_detached):
    text = """
        trunk, head = nn.Linear(3, 3), nn.Linear(3, 1)
        opt = SGD([*trunk.parameters(), *head.parameters()], lr=0.1, weight_decay=0.1)
        features = trunk(torch.randn(4, 3)).tanh()
        for step in range(3):
            head.zero_grad()
            - head(features).mean().backward()
            + head(features.detach()).mean().backward()
            trunk.zero_grad()
            opt.step()
    """
    as_in_1_13 = text.replace("zero_grad()", "zero_grad(set_to_none=False)")
    harmed = run(version(as_in_1_13, "+"))
    assert "parameters" in harmed.difference(run(version(as_in_1_13, "-"), "reference"))
    assert ("detach" in fixed_with_pin(folder, version(text, "-"), pin)) is is_detached


@pytest.mark.parametrize(
    ("layer", "draws"),
    [
        ("nn.Dropout(0.5, inplace=True)", True),
        ("nn.ReLU(inplace=True)", False),
    ],
)
def test_a_fix_that_may_draw_other_random_numbers_says_so(layer, draws):
    text = f"""
        net, last = nn.Linear(3, 3), {layer}
        last(net(torch.randn(4, 3)).sigmoid()).sum().backward()
    """
    fixed, [finding] = api.fix_source(version(text, ""))
    assert "inplace" not in fixed
    assert ("CUDA" in finding.fix.summary) is draws
    assert ("same values" in finding.fix.effect) is not draws
