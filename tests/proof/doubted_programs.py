"""Whole programs with one bug each, and the fix that a maintainer would think of first.

A line that begins with "- " is only in the program, and one with "+ " only in its natural fix.
Where torch cannot run the program as the reference, lines with "= " say what the "- " lines mean.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from textwrap import dedent

_MARKED = re.compile(r"( *)(?:([-+=]) )?(.*\n)")
_SETUP = {
    "net": "net = nn.Linear(4, 4)",
    "head": "head = nn.Linear(4, 4)",
    "opt": "opt = torch.optim.SGD(net.parameters(), lr=0.1)",
    "head_opt": "head_opt = torch.optim.SGD(head.parameters(), lr=0.1)",
    "x": "x = torch.randn(4, 4)",
}
_IMPORTS = "import torch\nfrom torch import nn\n"


@dataclass(frozen=True)
class Case:
    text: str
    fixed: str
    meant: str


def case(marked: str) -> Case:
    """The networks, optimizers and input that the text only uses are defined above it."""
    marked = dedent(marked).strip() + "\n"
    setup = [
        f"{line}\n"
        for name, line in _SETUP.items()
        if re.search(rf"\b{name}\b", marked) and not re.search(rf"(?m)^{name} = ", marked)
    ]
    rows = _MARKED.findall("".join([_IMPORTS, *setup, marked]))

    def version(wanted: str) -> str:
        return "".join(indent + rest for indent, mark, rest in rows if mark in ("", wanted))

    has_meaning = any(mark == "=" for _, mark, _ in rows)
    return Case(version("-"), version("+"), version("=" if has_meaning else "-"))


_HARMFUL = {
    # Sole holder: something else sees the write.
    "holder-view": """
        h = net(x).tanh()
        row = h[0]
        - h *= 2
        + h = h * 2
        (h.sum() + row.sum()).backward()
        opt.step()
    """,
    "holder-attribute": """
        class Gate(nn.Module):
            def forward(self, t):
                out = t.tanh()
                self.last = out
                return out
        gate = Gate()
        h = gate(net(x))
        - h *= 2
        + h = h * 2
        (h.sum() + gate.last.sum()).backward()
        opt.step()
    """,
    "holder-hook": """
        seen = []
        gate = nn.Tanh()
        gate.register_forward_hook(lambda module, given, out: seen.append(out))
        h = gate(net(x))
        - h *= 2
        + h = h * 2
        (h.sum() + seen[0].sum()).backward()
        opt.step()
    """,
    "holder-fifth-block": """
        blocks = nn.ModuleList([nn.Linear(4, 4) for index in range(6)])
        features = []
        h = net(x)
        for block in blocks:
            h = block(h).tanh()
            features.append(h)
            - h *= 2
            + h = h * 2
        loss = h.sum()
        for feature in features[4:]:
            loss = loss + feature.sum()
        loss.backward()
        opt.step()
    """,
    "holder-of-the-flags-input": """
        act = nn.Sequential(
            - nn.ReLU(inplace=True)
            + nn.ReLU()
        )
        h = net(x).tanh()
        skip = h
        out = act(h)
        (out + skip).sum().backward()
        opt.step()
    """,
    # Same dtype: the operand is wider than the target.
    "dtype-double-operand": """
        shift = torch.ones(4, dtype=torch.float64)
        h = net(x).tanh()
        - h += shift
        + h = h + shift
        head(h).sum().backward()
        opt.step()
    """,
    "dtype-field-cast-later": """
        class Shift:
            def __init__(self):
                self.amount = torch.ones(4)
            def refine(self):
                self.amount = self.amount.double()
        shift = Shift()
        for epoch in range(7):
            h = net(x).tanh()
            - h += shift.amount
            + h = h + shift.amount
            head(h).sum().backward()
            opt.step()
            if epoch == 5:
                shift.refine()
    """,
    "dtype-narrow-target": """
        h = net(x).bfloat16().tanh()
        - h += x
        + h = h + x
        print(h.element_size())
        h.sum().backward()
        opt.step()
    """,
    "dtype-last-of-a-list": """
        shifts = [torch.ones(4) for index in range(5)]
        shifts.append(torch.ones(4).double())
        for shift in shifts:
            h = net(x).tanh()
            - h += shift
            + h = h + shift
            head(h).sum().backward()
            opt.step()
    """,
    # Read-only copy: the callee does more than read its argument.
    "copy-written": """
        def energy(t):
            t.clamp_(min=0)
            return t.pow(2).sum()
        h = net(x)
        row = h[0]
        - loss = energy(h)
        + loss = energy(h.clone())
        h *= 2
        (loss + row.sum()).backward()
        opt.step()
    """,
    "copy-kept": """
        seen = {}
        def energy(t):
            seen["input"] = t
            return t.pow(2).sum()
        h = net(x)
        - loss = energy(h)
        + loss = energy(h.clone())
        h *= 2
        (loss + seen["input"].sum()).backward()
        opt.step()
    """,
    "copy-returned": """
        def energy(t):
            first = t[0]
            return t.pow(2).sum(), first
        h = net(x)
        - loss, row = energy(h)
        + loss, row = energy(h.clone())
        h *= 2
        (loss + row.sum()).backward()
        opt.step()
    """,
    "copy-kept-by-a-hook": """
        seen = []
        def record(module, given):
            seen.append(given[0])
        head.register_forward_pre_hook(record)
        h = net(x)
        - loss = head(h).sum()
        + loss = head(h.clone()).sum()
        h *= 2
        (loss + seen[0].sum()).backward()
        opt.step()
    """,
    # Dead gradient: the gradient that the fix removes is used.
    "gradient-never-zeroed": """
        h = net(x).tanh()
        head_opt.zero_grad()
        - head(h).pow(2).sum().backward()
        + head(h.detach()).pow(2).sum().backward()
        head_opt.step()
        head(h).sum().backward()
        opt.step()
    """,
    "gradient-logged": """
        sizes = []
        h = net(x).tanh()
        head_opt.zero_grad()
        - head(h).pow(2).sum().backward()
        + head(h.detach()).pow(2).sum().backward()
        head_opt.step()
        sizes.extend([p.grad.norm().item() for p in net.parameters() if p.grad is not None])
        opt.zero_grad()
        head(h).sum().backward()
        opt.step()
        print(sum(sizes))
    """,
    "gradient-of-an-added-group": """
        head_opt.add_param_group({"params": [net.bias]})
        h = net(x).tanh()
        head_opt.zero_grad()
        - head(h).pow(2).sum().backward()
        + head(h.detach()).pow(2).sum().backward()
        head_opt.step()
        opt.zero_grad()
        head(h).sum().backward()
        opt.step()
    """,
    "gradient-zeroed-in-early-epochs": """
        clearers = [opt for index in range(5)]
        for epoch in range(7):
            h = net(x).tanh()
            head_opt.zero_grad()
            - head(h).pow(2).mean().backward()
            + head(h.detach()).pow(2).mean().backward()
            head_opt.step()
            for clearer in clearers[epoch:]:
                clearer.zero_grad()
            head(h).mean().backward()
            opt.step()
    """,
    "gradient-hooked": """
        sizes = []
        net.bias.register_hook(lambda grad: sizes.append(grad.norm().item()))
        h = net(x).tanh()
        head_opt.zero_grad()
        - head(h).pow(2).sum().backward()
        + head(h.detach()).pow(2).sum().backward()
        head_opt.step()
        opt.zero_grad()
        head(h).sum().backward()
        opt.step()
        print(sum(sizes))
    """,
    # No consumer: a backward pass wants the gradient, or another name means the old value.
    "leaf-operand-learns": """
        total = torch.zeros(4, 4, requires_grad=True)
        h = net(x)
        - total += h
        + with torch.no_grad():
        +     total += h
        = total = total + h
        total.pow(2).sum().backward()
        opt.step()
    """,
    "leaf-operand-in-a-list": """
        terms = []
        terms.append(net(x))
        total = torch.zeros(4, 4, requires_grad=True)
        - total += terms[0]
        + with torch.no_grad():
        +     total += terms[0]
        = total = total + terms[0]
        total.pow(2).sum().backward()
        opt.step()
    """,
    "leaf-second-name": """
        point = torch.randn(4, 4, requires_grad=True)
        start = point
        net(point).sum().backward()
        - point -= 0.1 * point.grad
        + with torch.no_grad():
        +     point -= 0.1 * point.grad
        = point = point - 0.1 * point.grad
        print((point - start).norm())
        opt.step()
    """,
    "leaf-name-in-the-caller": """
        def attack(point):
            net(point).sum().backward()
            - point += 0.1 * point.grad
            + with torch.no_grad():
            +     point += 0.1 * point.grad
            = point = point + 0.1 * point.grad
            return point
        clean = torch.randn(4, 4, requires_grad=True)
        moved = attack(clean)
        print((moved - clean).norm())
        opt.step()
    """,
    # Repeatable pass: the second pass fails, or computes something else.
    "pass-after-a-step": """
        h = head(net(x)).tanh()
        - h.sum().backward()
        + h.sum().backward(retain_graph=True)
        head_opt.step()
        h.pow(2).sum().backward()
        opt.step()
    """,
    "pass-after-a-write-to-data": """
        h = head(net(x)).tanh()
        - h.sum().backward()
        + h.sum().backward(retain_graph=True)
        weights = head.weight.data
        weights.mul_(0.5)
        h.pow(2).sum().backward()
        opt.step()
    """,
    "pass-that-is-compiled": """
        def wave(t):
            return t.tanh().sin()
        fast = torch.compile(wave, backend="aot_eager")
        for epoch in range(2):
            - h = fast(net(x))
            + h = fast(net(x))
            = h = wave(net(x))
            if epoch > 0:
                - h.sum().backward()
                + h.sum().backward(retain_graph=True)
                = h.sum().backward()
            h.pow(2).sum().backward()
            opt.step()
    """,
    "pass-that-frees-its-state": """
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(ctx, t):
                ctx.factors = [2.0]
                return t * 2
            @staticmethod
            def backward(ctx, grad):
                factor = ctx.factors.pop()
                return grad * factor
        h = Double.apply(net(x)).tanh()
        - h.sum().backward()
        - h.pow(2).sum().backward()
        + h.sum().backward(retain_graph=True)
        + h.pow(2).sum().backward()
        = (h.sum() + h.pow(2).sum()).backward()
        opt.step()
    """,
    "pass-that-overwrites-its-state": """
        class Exp(torch.autograd.Function):
            @staticmethod
            def forward(ctx, t):
                ctx.slope = t.exp()
                return t.exp()
            @staticmethod
            def backward(ctx, grad):
                ctx.slope.mul_(grad)
                return ctx.slope.clone()
        h = Exp.apply(net(x)).tanh()
        - h.sum().backward()
        - h.pow(2).sum().backward()
        + h.sum().backward(retain_graph=True)
        + h.pow(2).sum().backward()
        = (h.sum() + h.pow(2).sum()).backward()
        opt.step()
    """,
}

# Updates commute. The head is a critic that steps before the loss of the net is backpropagated.
_SWAP = """
{before}
for epoch in range({epochs}):
    action = net(x)
    head_loss = head(action.detach()).pow(2).mean()
    loss = head(action).mean()
    + opt.zero_grad()
    + loss.backward()
    + opt.step()
    {clear}
    head_loss.backward()
    head_opt.step()
    {between}
    - opt.zero_grad()
    - loss.backward()
    - opt.step()
"""


def _swap(before="", clear="head_opt.zero_grad()", between="", epochs=2):
    return _SWAP.format(before=before, clear=clear, between=between, epochs=epochs)


_HARMFUL |= {
    "swap-without-zero-grad": _swap(clear=""),
    "swap-with-tied-weights": _swap(
        "head.bias = net.bias\nhead_opt = torch.optim.SGD(head.parameters(), 0.1, weight_decay=1)"
    ),
    "swap-across-a-target-update": _swap(
        "target = torch.zeros(4, 4)",
        between="target.lerp_(net.weight.data, 0.5)\n    print(target.sum())",
    ),
    "swap-across-a-late-schedule": _swap(
        "rates = [0.1 for index in range(5)] + [0.5, 0.01]\ngroup = opt.param_groups[0]",
        between='group["lr"] = rates[epoch]',
        epochs=7,
    ),
    "swap-across-a-random-draw": _swap(
        "net.bias.register_hook(lambda grad: grad + torch.randn(4))",
        between="print(torch.rand(1))",
    ),
}

# Each has a pattern for its natural fix, which holds in every spelling.
_HARMLESS = {
    "holder-alone": (
        r"(\w+) = \1 \* 2|return \w+ \* 2",
        """
        sizes = []
        h = net(x).tanh()
        sizes.append(h.sum().item())
        - h *= 2
        + h = h * 2
        h.sum().backward()
        opt.step()
        """,
    ),
    "dtype-derived-operand": (
        r"\w+ / \w+\.norm\(\)",
        """
        h = net(x).tanh()
        - h /= h.norm()
        + h = h / h.norm()
        head(h).sum().backward()
        opt.step()
        """,
    ),
    "copy-only-read": (
        r"\.clone\(\)",
        """
        def energy(t):
            squares = t.pow(2)
            return squares.sum()
        h = net(x)
        row = h[0]
        - loss = energy(h)
        + loss = energy(h.clone())
        h *= 2
        (loss + row.sum()).backward()
        opt.step()
        """,
    ),
    "gradient-zeroed": (
        r"\.detach\(\)",
        """
        for epoch in range(2):
            h = net(x).tanh()
            head_opt.zero_grad()
            - head(h).pow(2).sum().backward()
            + head(h.detach()).pow(2).sum().backward()
            head_opt.step()
            opt.zero_grad()
            head(h).sum().backward()
            opt.step()
        """,
    ),
    "swap-of-closed-updates": (
        r"\A(?!.*(clone|inputs=|retain_graph))",
        _swap(),
    ),
    "leaf-weight-decay": (
        r"no_grad\(\)",
        """
        for epoch in range(2):
            opt.zero_grad()
            net(x).pow(2).sum().backward()
            opt.step()
            for p in net.parameters():
                - p *= 0.9
                + with torch.no_grad():
                +     p *= 0.9
                = p.data *= 0.9
        """,
    ),
    "pass-repeated": (
        r"retain_graph=True",
        """
        h = net(x).tanh()
        - h.sum().backward()
        + h.sum().backward(retain_graph=True)
        h.pow(2).sum().backward()
        opt.step()
        """,
    ),
}

HARMFUL = {name: case(text) for name, text in _HARMFUL.items()}
HARMLESS = {name: case(text) for name, (_, text) in _HARMLESS.items()}
NATURAL_FIXES = {name: re.compile(pattern, re.DOTALL) for name, (pattern, _) in _HARMLESS.items()}
