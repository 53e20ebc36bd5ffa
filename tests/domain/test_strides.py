"""A result is a view in the model only if it is one in torch, along random chains of view ops."""

import os
import random

import pytest
import torch
from snippets import execute, interpret

pytestmark = pytest.mark.filterwarnings("ignore")

CHAINS = int(os.environ.get("STRIDE_CHAINS", "150"))
STARTS = ("torch.rand(2, 4, 6, 8)", "torch.rand(4, 6, 8)", "torch.rand(4, 6, 8).cumsum(0)")
INDICES = (":", ":", "1:", ":2", "::2", "0", "None", "...")


def step(pick, rank):
    one, other = (pick.randrange(-rank, rank) for _ in range(2))
    order = pick.sample(range(rank), rank)
    sizes = [f"n{dim}" for dim in range(rank)]
    unpack = f"{', '.join(sizes)}, = t.shape\n"
    at = pick.randrange(rank)
    regrouped = pick.choice(
        [
            [*sizes[:at], "2", "-1", *sizes[at + 1 :]],
            [*sizes[:at], "-1", *sizes[at + 2 :]],
            [*sizes[:at], "1", *sizes[at:]],
            [sizes[dim] for dim in order],
            ["-1", *map(str, pick.choices((2, 3, 4), k=2))],
        ]
    )
    return pick.choice(
        [
            f"t = t.transpose({one}, {other})",
            f"t = t.permute({order})",
            f"t = t[{', '.join(pick.choices(INDICES, k=pick.randint(1, 3)))}]",
            f"t = t.chunk(2, {one})[0]",
            f"t = t.unbind({one})[0]",
            f"t = t.narrow({one}, 0, 2)",
            f"t = t.unsqueeze({one})",
            f"t = t.unsqueeze(0).expand(3, {'-1, ' * rank})",
            f"t = t.flatten({one}, {other})",
            f"t = t.flatten({one})",
            f"t = t.reshape(t.size({one}), -1)",
            f"{unpack}t = t.reshape({', '.join(regrouped)})",
            f"{unpack}t = t.reshape({', '.join(regrouped)})",
            "t = t.contiguous()",
            "t = t.relu()",
            "t = t.clone()",
            "t = t * t",
        ]
    )


def shares(before, after):
    return before.untyped_storage().data_ptr() == after.untyped_storage().data_ptr()


def chain(pick):
    """Its code, and for each step whether torch gave a view."""
    lines, views = [f"t = t0 = {pick.choice(STARTS)}"], []
    variables = {"torch": torch}
    exec(lines[0], variables)
    while len(views) < 5 and variables["t"].dim():
        before, line = variables["t"], step(pick, variables["t"].dim())
        try:
            exec(line, variables)
        except (RuntimeError, IndexError):
            continue
        if not variables["t"].numel():
            break
        views.append(shares(before, variables["t"]))
        lines.append(f"{line}\nt{len(views)} = t")
    return "\n".join(lines), views


def test_the_model_takes_no_copy_for_a_view():
    pick, found, real = random.Random(0), 0, 0
    for _ in range(CHAINS):
        code, views = chain(pick)
        ran = interpret(code, prelude="import torch\n")
        for number, is_view in enumerate(views):
            is_found = ran[f"t{number}"].storage is ran[f"t{number + 1}"].storage
            assert is_view or not is_found, f"step {number + 1} of\n{code}"
            found, real = found + is_found, real + is_view
            if is_view != is_found:
                break  # The model goes on with a contiguous copy.
    assert found > 0.9 * real


SOURCE = "a = torch.rand(4, 6, 8)\n"
PATTERNS = {
    'rearrange(a, "b n d -> b (n d)")': True,
    'rearrange(a, "b n (h d) -> b h n d", h=2)': True,
    'rearrange(a, "b n d -> d (b n)")': True,
    'rearrange(a, "... (h d) -> ... h d", h=2)': True,
    'rearrange(a, "b n d -> b () n d 1")': True,
    'rearrange(a[:, 0], "(m s) d -> m s d", s=2)': True,
    'rearrange(a.chunk(2, -1)[0], "b n (h d) -> (b n) h d", h=2)': True,
    'rearrange(a.transpose(1, 2), "b d n -> b (n d)")': True,
    'rearrange(rearrange(a, "b n (h d) -> b h n d", h=2), "b h n d -> b n (h d)")': True,
    'Rearrange("b n d -> b d n")(a)': True,
    'repeat(a, "b n d -> b k n d", k=2)': True,
    'rearrange(a, "b n d -> b (d n)")': False,
    'rearrange(a, "b n (h d) -> (b h) n d", h=2)': False,
    'rearrange(a, "b ... d -> b (d ...)")': False,
    'rearrange(a.transpose(1, 2), "b ... -> b (...)")': False,
    'rearrange(a.transpose(1, 2), "... d n -> ... (d n)")': False,
    'rearrange(a.chunk(2, -1)[0], "b n d -> b (n d)")': False,
    'rearrange(a[:, :3], "b n d -> (b n) d")': False,
    'rearrange([a, a], "k b n d -> k b n d")': False,
    'repeat(a, "b n d -> (b k) n d", k=2)': False,
    'repeat(a, "b n d -> b n (2 d)")': False,
    'repeat(a, "b n d -> b k n d", k=2).flatten()': False,
    'rearrange(a, "b n d -> b d n").contiguous()': False,
}
IMPORTS = "from einops import rearrange, repeat\nfrom einops.layers.torch import Rearrange\n"


@pytest.mark.parametrize(("expression", "is_view"), PATTERNS.items())
def test_a_pattern_gives_a_view_unless_it_merges_axes_that_lie_apart(expression, is_view):
    ran = interpret(f"{IMPORTS}{SOURCE}b = {expression}")
    assert (ran["a"].storage is ran["b"].storage) == is_view


def test_einops_agrees_with_the_table():
    pytest.importorskip("einops")
    for expression, is_view in PATTERNS.items():
        variables = execute(f"{IMPORTS}{SOURCE}b = {expression}")
        assert shares(variables["a"], variables["b"]) == is_view, expression
