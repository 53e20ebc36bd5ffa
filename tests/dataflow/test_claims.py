"""What the analysis claims of a program holds when real torch runs it."""

from textwrap import dedent, indent

import pytest
from real_runs import claims
from tensor_programs import generate

HOLDERS = {
    "a default that is returned": """
        a = torch.ones(2)
        held = lambda e=a: e
        h = held()
        h += 1
        print(a)
        """,
    "a default that is written": """
        def f(h=torch.ones(2)):
            h += 1
            print(h)
        f()
        f()
        """,
    "twice in a dictionary": """
        a = torch.ones(2)
        table = {"p": a, "q": a}
        table["p"] += 1
        print(table["q"])
        """,
    "twice in a list, by extend": """
        a = torch.ones(2)
        rows = [a]
        rows.extend([a])
        rows[0] += 1
        print(rows[1])
        """,
    "twice in a list, by joining": """
        a = torch.ones(2)
        rows = [a] + [a]
        rows[0] += 1
        print(rows[1])
        """,
    "twice in a list that a function builds": """
        def pair(one, other):
            return [one, other]
        a = torch.ones(2)
        rows = pair(a, a)
        rows[0] += 1
        print(rows[1])
        """,
    "an argument twice in a list": """
        def f(a):
            rows = [a, a]
            rows[0] += 1
            print(rows[1])
        f(torch.ones(2))
        """,
    "twice in a list that is an argument": """
        def f(rows):
            rows[0] += 1
            print(rows[1])
        a = torch.ones(2)
        f([a, a])
        """,
    "twice in a list, by a loop": """
        a = torch.ones(2)
        rows = [a for _ in range(2)]
        rows[0] += 1
        print(rows[1])
        """,
    "twice in a list that a function repeats": """
        def both(a):
            return [a] * 2
        rows = both(torch.ones(2))
        rows[0] += 1
        print(rows[1])
        """,
    "a slice of a list that is an argument": """
        def f(rows):
            old = rows[:1]
            rows[0] += 1
            print(old)
        f([torch.ones(2)])
        """,
    "twice in spread arguments": """
        def f(h, k):
            h += 1
            print(k)
        a = torch.ones(2)
        f(*(a, a))
        """,
    "a list that is copied by a slice": """
        rows = [torch.ones(2)]
        old = rows[:]
        rows[0] += 1
        print(old)
        """,
    "a slice of a tuple": """
        a = torch.ones(2)
        pair = torch.ones(2), a
        h = pair[1:][0]
        h += 1
        print(a)
        """,
    "a slice of a list that is assigned": """
        a = torch.ones(2)
        rows = []
        rows[:] = [a]
        h = rows[0]
        h += 1
        print(a)
        """,
    "a tuple indexed by a comparison": """
        a = torch.ones(2)
        h = (a, a)[len(a) > 0]
        h += 1
        print(a)
        """,
    "a dictionary with None in its key": """
        a = torch.ones(2)
        table = {}
        table[0, None] = a
        h = table[0, None]
        h += 1
        print(a)
        """,
    "carried by an exception": """
        def fail(x):
            raise ValueError(x)
        h = torch.ones(2)
        try:
            fail(h)
        except ValueError as error:
            a = error.args[0]
        h += 1
        print(a)
        """,
    "returned by an operator of a class": """
        class Box:
            def __add__(self, other):
                return other
        a = torch.ones(2)
        h = Box() + a
        h += 1
        print(a)
        """,
    "a layer called by its forward": """
        act = nn.ReLU(inplace=True)
        a = -torch.ones(2)
        act.forward(a)
        print(a)
        """,
}
DTYPES = {
    "a wide scalar tensor does not widen the target": """
        x = torch.ones(2).double()
        h = torch.ones(2) * x.sum()
        h += x
        """,
    "a wide item does not widen the target": """
        x = torch.ones(2).double()
        h = torch.ones(2) * x[0]
        h += x
        """,
    "a wide loss does not widen the target": """
        x = torch.ones(2).double()
        h = torch.ones(2) * F.mse_loss(x, x)
        h += x
        """,
    "a wide number does not widen the target": """
        x = torch.ones(2).double()
        h = torch.ones(2) * x.sum().item()
        h += x
        """,
    "small integers by an argument": """
        h = torch.ones(2, dtype=torch.int32)
        h += torch.arange(2)
        """,
    "small integers on one path": """
        x = torch.ones(2)
        h = x.int() if len(x) else x.long()
        h += x.long()
        """,
    "a field that is set in between": """
        class Box:
            pass
        box = Box()
        box.x = torch.ones(2)
        h = box.x * 2
        box.x = box.x.double()
        h += box.x
        """,
    "a field that a method sets in between": """
        class Box:
            def widen(self):
                self.x = self.x.double()
        box = Box()
        box.x = torch.ones(2)
        h = box.x * 2
        box.widen()
        h += box.x
        """,
    "data that is set in between": """
        x = torch.ones(2)
        h = x * 2
        x.data = x.double()
        h += x
        """,
    "a layer cast by to": """
        x = torch.ones(2)
        wide = nn.Linear(2, 2).to(torch.float64)
        h = x * 2
        h += wide(x.double())
        """,
    "two layers of different dtypes": """
        x = torch.ones(2)
        wide = nn.Linear(2, 2).double()
        h = nn.Linear(2, 2)(x)
        h += wide(x.double())
        """,
    "a layer that is built wide": """
        x = torch.ones(2)
        wide = nn.Linear(2, 2, dtype=torch.float64)
        h = nn.Linear(2, 2)(x)
        h += wide(x.double())
        """,
    "a block that is cast to a dtype in a variable": """
        x, dtype = torch.ones(2), torch.float64
        wide = nn.Sequential(nn.Linear(2, 2))
        wide.to("cpu", dtype)
        h = nn.Linear(2, 2)(x)
        h += wide(x.double())
        """,
    "the input of a wide layer": """
        y = torch.ones(2).double()
        nn.Linear(2, 2).double()(y)
        h = torch.ones(2)
        h += y
        """,
    "a product with an array": """
        x = torch.ones(2)
        h = x * 2
        h += x * np.ones(2)
        """,
    "a type given as text": """
        x = torch.ones(2)
        h = x * 2
        h += x.type("torch.DoubleTensor")
        """,
    "an op that always widens": """
        x = torch.ones(2)
        h = x * 2
        h += torch.float_power(x, 2)
        """,
}
EFFECTS = {
    "the data of an argument from out of sight": """
        class Block(nn.Module):
            def forward(self, a):
                a.data = a * 2
        nn.Sequential(Block())(torch.ones(2))
        """,
    "an embedding with max_norm": """
        table = nn.Embedding(2, 2, max_norm=0.01)
        table(torch.tensor([0]))
        """,
    "spectral_norm": """
        net = nn.utils.spectral_norm(nn.Linear(2, 2))
        net(torch.ones(2))
        """,
    "the out argument of numpy": """
        a = torch.ones(2)
        view = a.numpy()
        np.add(view, 1, out=view)
        """,
    "a method that fills an array": """
        a = torch.ones(2)
        view = a.numpy()
        view.fill(3)
        """,
    "a shuffle": """
        import random
        rows = list(range(30))
        random.shuffle(rows)
        """,
    "a function of torch that is mapped": """
        rows = [torch.ones(2)]
        list(map(torch.rand_like, rows))
        """,
    "a layer that is mapped": """
        act = nn.ReLU(inplace=True)
        rows = [-torch.ones(2)]
        list(map(act, rows))
        """,
    "a generator that list runs": """
        def draws():
            yield torch.rand(2)
        lazy = draws()
        list(lazy)
        """,
    "a generator expression that runs later": """
        lazy = (torch.rand(2) for _ in range(2))
        list(lazy)
        """,
    "a generator that is spread": """
        def draws():
            yield torch.rand(2)
        lazy = draws()
        [*lazy]
        """,
    "a map that a loop runs later": """
        rows = [-torch.ones(2)]
        lazy = map(torch.relu_, rows)
        [each for each in lazy]
        """,
    "an item that a class sets": """
        class Data:
            def __setitem__(self, index, value):
                torch.rand(2)
        data = Data()
        data[0] = 1
        """,
    "an item of a class": """
        class Data:
            def __getitem__(self, index):
                return torch.rand(2)
        data = Data()
        data[0]
        """,
    "an operator of a class": """
        class Noise:
            def __add__(self, other):
                return torch.rand(2)
        noise = Noise()
        noise + 1
        """,
    "attention with dropout": """
        a = torch.ones(1, 2, 2)
        F.scaled_dot_product_attention(a, a, a, dropout_p=0.5)
        """,
    "a random op that the tables lack": """
        a = torch.ones(2, 2)
        torch.svd_lowrank(a, 1)
        """,
}
PROGRAMS = 300
LEAST_SHARES = {
    "holder": 0.2,
    "layer input": 0.3,
    "dtype": 0.5,
    "tensors": 0.5,
    "fields": 0.5,
    "generator": 0.5,
}
"""For each kind of question, the share that the analysis must answer with a claim."""


@pytest.fixture(scope="module")
def generated():
    return [(seed, claim) for seed in range(PROGRAMS) for claim in claims(generate(seed))]


@pytest.mark.parametrize("kind", LEAST_SHARES)
def test_the_claims_about_generated_programs_hold(generated, kind):
    """`tensor_programs.generate(seed)` gives the program of a false claim."""
    asked = [(seed, claim) for seed, claim in generated if claim.kind == kind]
    assert [(seed, e.line) for seed, e in asked if e.is_claimed and not e.is_true] == []
    assert sum(e.is_claimed for _, e in asked) >= LEAST_SHARES[kind] * len(asked)
    # Runs refute some of what is not claimed, so an analysis that claimed it all would fail.
    assert sum(not e.is_true for _, e in asked) >= 0.02 * len(asked) > 0


@pytest.mark.parametrize(
    ("kinds", "code"),
    [
        pytest.param(kinds, code, id=name)
        for kinds, table in [
            ({"holder", "layer input"}, HOLDERS),
            ({"dtype"}, DTYPES),
            ({"tensors", "fields", "generator"}, EFFECTS),
        ]
        for name, code in table.items()
    ],
)
def test_nothing_is_claimed_that_the_run_refutes(kinds, code):
    found = claims(f"\ndef main():{indent(dedent(code), '    ')}main()\n")
    refuted = [each for each in found if each.kind in kinds and not each.is_true]
    assert refuted
    assert [each for each in refuted if each.is_claimed] == []
