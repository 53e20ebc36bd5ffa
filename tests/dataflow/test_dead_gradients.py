"""Which readers the gradients of a backward pass reach before they are zeroed."""

from textwrap import dedent

import pytest
from questions import Questions

SETUP = """
x = torch.ones(2)
net, other = nn.Linear(2, 2), nn.Linear(2, 2)
opt, other_opt = torch.optim.SGD(net.parameters()), torch.optim.SGD(other.parameters())
"""
PASSES = {
    "a step": (
        """
        net(x).sum().backward()  # here
        opt.step()  # step
        """,
        {"step"},
    ),
    "a step before the pass": (
        """
        opt.step()  # step
        net(x).sum().backward()  # here
        """,
        set(),
    ),
    "zeroed by the optimizer": (
        """
        net(x).sum().backward()  # here
        opt.zero_grad()
        opt.step()  # step
        """,
        set(),
    ),
    "zeroed by the network": (
        """
        net(x).sum().backward()  # here
        net.zero_grad()
        opt.step()  # step
        """,
        set(),
    ),
    "zeroed by a helper": (
        """
        def clear():
            opt.zero_grad()
        net(x).sum().backward()  # here
        clear()
        opt.step()  # step
        """,
        set(),
    ),
    "zeroed in a loop over optimizers": (
        """
        net(x).sum().backward()  # here
        for each in (opt, other_opt):
            each.zero_grad()
        opt.step()  # step
        """,
        set(),
    ),
    "another network is zeroed": (
        """
        net(x).sum().backward()  # here
        other_opt.zero_grad()
        opt.step()  # step
        """,
        {"step"},
    ),
    "zeroed on one path": (
        """
        net(x).sum().backward()  # here
        if x.sum() > 0:
            opt.zero_grad()
        opt.step()  # step
        """,
        {"step"},
    ),
    "the next round": (
        """
        for _ in range(2):
            opt.step()  # step
            net(x).sum().backward()  # here
        """,
        {"step"},
    ),
    "zeroed before the next round": (
        """
        for _ in range(2):
            opt.zero_grad()
            opt.step()  # step
            net(x).sum().backward()  # here
        """,
        set(),
    ),
    "read before it is zeroed": (
        """
        net(x).sum().backward()  # here
        print(net.weight.grad)  # read
        nn.utils.clip_grad_norm_(net.parameters(), 1)  # clip
        opt.zero_grad()
        opt.step()  # step
        """,
        {"read", "clip"},
    ),
    "a step in a helper": (
        """
        def update():
            opt.step()  # step
        net(x).sum().backward()  # here
        update()
        """,
        {"step"},
    ),
}


@pytest.mark.parametrize(("code", "expected"), PASSES.values(), ids=PASSES)
def test_the_readers_that_a_pass_reaches(code, expected):
    assert Questions(SETUP + dedent(code)).gradient_readers() == expected


def test_an_optimizer_may_be_among_what_its_own_parameters_come_from():
    questions = Questions(
        """
        net = nn.Linear(2, 2)
        kept = [net.weight]
        optimizer = torch.optim.SGD(kept, 0.1)
        kept.append(optimizer)
        net(torch.ones(2)).sum().backward()  # here
        optimizer.step()  # step
        """
    )
    assert questions.gradient_readers() == {"step"}
