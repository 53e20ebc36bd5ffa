"""A loop's optimizers may step after it only if each has parameters of its own."""

from proving import assert_proved, each_case, never, trial_of

from autofix.proof.prover import doubt_of

MAKE = "nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))"
PLAYERS = f"{{k: {MAKE} for k in 'ab'}}"
OPTIMIZERS = "{k: torch.optim.SGD(players[k].parameters()) for k in 'ab'}"
CLASS = """\
class Player(nn.Module):
    def __init__(self):
        super().__init__()
        first = nn.Linear(4, 4)
        self.first, self.last = first, nn.Linear(4, 4)
    def forward(self, v):
        return self.last(self.first(v))
"""
SHARE = "    def share(self, other):\n        self.last = other.last"
BORROW = "    def share(self, other):\n        self.extra = other.last.weight"
KEPT = "first = Player.kept = getattr(Player, 'kept', None) or "
SHARING = 'players["a"].share(players["b"])'
OWN = "{k: Player() for k in 'ab'}"
CACHE = """\
kept = {}
def make():
    if "last" not in kept:
        kept["last"] = nn.Linear(4, 4)
    return nn.Sequential(nn.Linear(4, 4), kept["last"])
"""


def game(above="", players=PLAYERS, optimizers=OPTIMIZERS, between="", inside="pass", zero="o"):
    inside = inside.replace("\n", "\n    ")
    return f"""\
{above}
players = {players}
{between}
optimizers = {optimizers}
price = players["a"](x) * players["b"](x)
losses = {{"a": price.sum(), "b": -price.mean()}}
for name, o in optimizers.items():
    {zero}.zero_grad()
    - losses[name].backward(retain_graph=True)
    + losses[name].backward(retain_graph=True, inputs={INPUTS})
    {inside}
+ for o in optimizers.values():
    o.step()
"""


INPUTS = "[p for group in o.param_groups for p in group['params']]"

PROVED = {
    "optimizers by key": game(inside="print(losses[name].item())"),
    "optimizers by member": game(
        optimizers="{k: torch.optim.SGD(m.parameters()) for k, m in players.items()}"
    ),
    "players of a class": game(CLASS, "nn.ModuleDict({k: Player() for k in 'ab'})"),
}

DOUBTED = {
    "a shared layer": (
        "share a parameter",
        game(players="{k: nn.Sequential(nn.Linear(4, 4), head) for k in 'ab'}"),
    ),
    "a cached layer": ("", game(CACHE, "{k: make() for k in 'ab'}")),
    "a layer that is tied": ("share", game(between=never('players["a"][1] = players["b"][1]'))),
    "a layer that is added": (
        "share",
        game(between=never('players["a"].add_module("2", players["b"][1])')),
    ),
    "a weight that is tied": (
        "share",
        game(between=never('players["a"][1].weight = players["b"][1].weight')),
    ),
    "a weight that is lent": (
        "share",
        game(between=never('players["a"].extra = players["b"][1].weight')),
    ),
    "a method that ties": ("share", game(CLASS + SHARE, OWN, between=SHARING)),
    "a method that borrows a weight": ("share", game(CLASS + BORROW, OWN, between=SHARING)),
    "a field that is tied": (
        "share",
        game(CLASS, OWN, between='players["a"].last = players["b"].last'),
    ),
    "a layer that the class keeps": (
        "",
        game(CLASS.replace("first = ", KEPT), OWN),
    ),
    "a layer that is wrapped": (
        "share",
        game(between='players["a"].more = nn.Sequential(players["b"][1])'),
    ),
    "layers that are listed": ("share", game(between='players["a"].extend([players["b"][1]])')),
    "one player twice": ("share", game(between=never('players["a"] = players["b"]'))),
    "one player for all": (
        "share",
        game(optimizers="{k: torch.optim.SGD(players['a'].parameters()) for k in 'ab'}"),
    ),
    "more parameters": ("share", game(inside=never("o.add_param_group({'params': net.bias})"))),
    "another optimizer is zeroed": ("more than zero", game(zero="opt")),
    "a clip": ("more than zero", game(inside="nn.utils.clip_grad_norm_(net.parameters(), 1)")),
    "a round that skips its step": ("continue", game(inside="if unseen.skip():\n    continue")),
    "a forward pass in the loop": ("same weights", game(inside="print(players['a'](x))")),
    "a later reader": ("leftover gradients", game() + "print(players['a'][0].weight.grad)"),
    "the collection is rebound": ("same variable", game(inside=never("optimizers = optimizers"))),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(DOUBTED)
def test_doubted_with_no_help_from_a_run(cause, text):
    doubt = doubt_of(trial_of(text))
    assert doubt and cause in doubt
