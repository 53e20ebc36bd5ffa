"""Two or three networks with an update each, as scripts, functions and agent classes.

The updates start out closed: each zeroes, backpropagates and steps its own parameters. A flaw then
takes away one premise of the arguments that swap updates, move a step or drop a gradient.
`@` marks what an agent keeps in an attribute, and `$` stands for the name of a network.
"""

from __future__ import annotations

import re
from random import Random
from textwrap import indent

from . import vocabulary as words
from .script import LONG_RUN, WideProgram, completed, names_in

# A layout is what is computed first, and then each network in the order of the updates, with what
# is computed just before its update.
LAYOUTS = [
    (
        "action = @actor(x)\n"
        "critic_loss = (@critic(action.detach()) - y).pow(2).mean()\n"
        "actor_loss = -@critic(action).mean()",
        {"critic": "", "actor": ""},
    ),
    (
        "fake = @actor(x)\nscore = @critic(fake)\n"
        "critic_loss = score.sigmoid().mean() - @critic(y).sigmoid().mean()\n"
        "actor_loss = (score - 1).pow(2).mean()",
        {"critic": "", "actor": ""},
    ),
    (
        "fake = @actor(x).tanh()\ncritic_loss = @critic(fake).pow(2).mean() - @critic(y).mean()",
        {"critic": "", "actor": "actor_loss = (@critic(fake) - 1).pow(2).mean()"},
    ),
    (
        "action = @actor(x).tanh()\nactor_loss = -@critic(action).mean()",
        {"actor": "", "critic": "critic_loss = (@critic(action) - y).pow(2).mean()"},
    ),
    (
        "action = @actor(x)\n"
        "critic_loss = (@critic(y) - x).pow(2).mean()\n"
        "value_loss = (@value(y) - x).pow(2).mean()\n"
        "actor_loss = -torch.min(@critic(action), @value(action)).mean()",
        {"critic": "", "value": "", "actor": ""},
    ),
    (
        "estimate = @value(x)\n"
        "value_loss = (estimate - y).pow(2).mean()\n"
        "critic_loss = (@critic(y) - estimate.detach()).pow(2).mean()\n"
        "actor_loss = (@critic(@actor(x)) * (y - estimate)).mean()",
        {"value": "", "critic": "", "actor": ""},
    ),
    (
        "code = @actor(x).tanh()\n"
        "critic_loss = (@critic(code) - y).pow(2).mean()\n"
        "value_loss = (@value(code) - x).pow(2).mean()\n"
        "actor_loss = code.pow(2).mean()",
        {"critic": "", "value": "", "actor": ""},
    ),
    (
        "critic_loss = (@critic(@actor(x).detach()) - y).pow(2).mean()\n"
        "actor_loss = @critic(@actor(y)).sin().mean() + @actor(x).pow(2).mean()\n"
        "critic_loss = critic_loss + 0.3 * @actor(@critic(x)).pow(2).mean()",
        {"critic": "", "actor": ""},
    ),
]
NETWORKS = [
    *["nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))"] * 4,
    *words.NETWORKS,
]
CLEARS = [*["@$_opt.zero_grad()"] * 4, "@$.zero_grad()", "@$_opt.zero_grad(set_to_none=False)"]
PASSES = [*["$_loss.backward()"] * 3, "$_loss.backward(retain_graph=True)"]

# What the statement needs to be set up, and a statement to put anywhere among the updates.
INTRUSIONS = [
    ("", "print(step)"),
    ("", "nn.utils.clip_grad_norm_(@$.parameters(), 0.05)"),
    ("", "nn.utils.clip_grad_value_(@$.parameters(), 0.01)"),
    ("", "print(gradient_size(@$))"),
    ("", "print(weight_size(@$))"),
    ("", "print(state_size(@$_opt))"),
    ("@log = []", "@log.append(gradient_size(@$))"),
    ("@log = []", "@log.append(torch.rand(()).item())"),
    ("", "y = y + 0.1 * torch.randn(4, 4)"),
    ("", "with torch.no_grad():\n    print(@$(x).sum())"),
    ("", '@$_opt.param_groups[0]["lr"] *= 0.7'),
    ("@$_schedule = torch.optim.lr_scheduler.StepLR(@$_opt, 2, 0.5)", "@$_schedule.step()"),
    ("@$_target = copy.deepcopy(@$)", "blend(@$_target, @$)"),
    ("@$_target = copy.deepcopy(@$)", "blend_data(@$_target, @$)"),
    ("@$_target = copy.deepcopy(@$)", "@$_target.load_state_dict(@$.state_dict())"),
    ("@$_weights = [p.data for p in @$.parameters()]", "print(@$_weights[0].sum())"),
    ("", "for p in @$.parameters():\n    p.data.clamp_(-0.3, 0.3)"),
    ("", "for p in @$.parameters():\n    if p.grad is not None:\n        p.grad.mul_(0.5)"),
    ("", "@$_opt.step()"),
    ("", "@$_opt.zero_grad()"),
    ("", "next(@$.parameters()).register_hook(lambda g: g + 0.1 * torch.randn_like(g))"),
    (
        "list(@$.parameters())[-1].requires_grad_(False)",
        "list(@$.parameters())[-1].requires_grad_(step > 5)",
    ),
]
HOOKS = [each for each in words.HOOKS if "net_a" not in each]
LATE = ["if step > 5:", "if step % 7 == 6:", "if step < 6:", "for _ in range(step // 6):"]
# Each makes one optimizer step a parameter of the network `{other}` too.
TIES = [
    "@$ = nn.Sequential(@$, @{other})",
    "@$.borrowed = list(@{other}.parameters())[-1]",
    "trunk = nn.Linear(4, 4)\n@$ = nn.Sequential(trunk, @$)\n"
    "@{other} = nn.Sequential(trunk, @{other})",
]
JOINT_GROUPS = [
    "[*@$.parameters(), *@{other}.parameters()]",
    "list(@$.parameters()) + list(@{other}.parameters())[-1:]",
    "itertools.chain(@$.parameters(), @{other}.parameters())",
    "[dict(params=@$.parameters()), dict(params=@{other}.parameters(), lr=0.02)]",
]


class Agent:
    def __init__(self, random: Random) -> None:
        self.random, self.choose = random, random.choice
        self.losses, self.late_losses = self.choose(LAYOUTS)
        self.names = list(self.late_losses)
        self.networks = [f"@{name} = {self.choose(NETWORKS)}" for name in self.names]
        self.groups = dict.fromkeys(self.names, "@$.parameters()")
        self.optimizers = {name: self.choose(words.OPTIMIZERS) for name in self.names}
        self.preparations: list[str] = []
        self.updates = {
            name: [self.choose(CLEARS), self.choose(PASSES), "@$_opt.step()"] for name in self.names
        }
        self.rounds = 3

    def other(self, name: str) -> str:
        return self.choose([each for each in self.names if each != name])

    def late(self, statement: str) -> str:
        self.rounds = LONG_RUN
        return f"{self.choose(LATE)}\n{indent(statement, '    ')}"

    def misplaced_zero_grad(self, name: str) -> None:
        clear, *rest = self.updates[name]
        if self.random.random() < 0.3:
            self.updates[name] = [self.late(clear), *rest]
        else:
            self.updates[name] = self.choose([rest, [*rest, clear], [*rest, clear]])

    def accumulation(self, name: str) -> None:
        every = self.choose([2, 5])
        self.rounds = max(self.rounds, 2 * every)
        advance = f"if (step + 1) % {every} == 0:\n    @$_opt.step()\n    @$_opt.zero_grad()"
        self.updates[name] = [self.choose(PASSES), advance]

    def delayed_update(self, name: str) -> None:
        self.updates[name] = [self.late("\n".join(self.updates[name]))]

    def shared_parameters(self, name: str) -> None:
        self.networks.append(self.choose(TIES).format(other=self.other(name)).replace("$", name))

    def joint_optimizer(self, name: str) -> None:
        if self.random.random() < 0.25:
            group = f"dict(params=@{self.other(name)}.parameters())"
            self.preparations.append(f"@{name}_opt.add_param_group({group})")
        else:
            self.groups[name] = self.choose(JOINT_GROUPS).format(other=self.other(name))

    def untracked_optimizer(self, name: str) -> None:
        self.optimizers[name] = "DataSGD({}, lr=0.2)"

    def hook(self, name: str) -> None:
        hook = self.choose(HOOKS).format(net=f"@{name}", opt=f"@{name}_opt")
        self.preparations += ["@log = []", hook.replace("log.", "@log.")]

    def intrusion(self, name: str) -> None:
        subject = self.choose(self.names)
        setup, statement = (each.replace("$", subject) for each in self.choose(INTRUSIONS))
        if "step" in names_in(statement):
            self.rounds = LONG_RUN
        if self.random.random() < 0.25:
            statement = self.late(statement)
        update = self.updates[name]
        update.insert(self.choose([len(update), self.random.randint(0, len(update))]), statement)
        self.preparations.append(setup)

    def setup(self) -> str:
        optimizers = [
            f"@$_opt = {self.optimizers[name].format(self.groups[name])}".replace("$", name)
            for name in self.names
        ]
        lines = [*self.networks, *optimizers, *dict.fromkeys(self.preparations)]
        return "\n".join(filter(None, lines))

    def paragraph(self, name: str) -> str:
        return "\n".join(self.updates[name]).replace("$", name)

    def round(self, paragraphs: dict[str, str]) -> str:
        lines = [self.losses]
        for name in self.names:
            lines += [self.late_losses[name], paragraphs[name]]
        lines.append(f"print({', '.join(f'{name}_loss.item()' for name in self.names)})")
        return "\n".join(filter(None, lines))

    def text(self) -> str:
        setup, paragraphs = self.setup(), {name: self.paragraph(name) for name in self.names}
        loop = f"for step in range({self.rounds}):\n    x, y = torch.randn(4, 4), torch.randn(4, 4)"
        report = "\nprint(*@log)" if "@log" in setup else ""
        form = self.choose(["script", "function", "class", "class", "methods"])
        if form in ("script", "function"):
            script = f"{setup}\n{loop}\n{indent(self.round(paragraphs), '    ')}{report}"
            if form == "function":
                script = f"{define('main()', script)}\n\nmain()"
            return owned(script, "")
        methods = []
        if form == "methods":
            for name in self.names:
                arguments = f"{name}_loss, x, y, step"
                methods.append(define(f"update_{name}(self, {arguments})", paragraphs[name]))
                paragraphs[name] = f"self.update_{name}({arguments})"
        learn = define("learn(self, x, y, step)", self.round(paragraphs))
        body = owned("\n\n".join([define("__init__(self)", setup), *methods, learn]), "self.")
        run = owned(f"agent = Agent()\n{loop}\n    agent.learn(x, y, step){report}", "agent.")
        return f"class Agent:\n{indent(body, '    ')}\n\n{run}"


def define(signature: str, body: str) -> str:
    return f"def {signature}:\n{indent(body, '    ')}"


def owned(text: str, owner: str) -> str:
    return re.sub(r"@(?=\w)", owner, text)


# Of several flaws, the earlier ones go first, because they rewrite an update's three statements.
FLAWS = [
    *[Agent.misplaced_zero_grad] * 3,
    *[Agent.accumulation, Agent.untracked_optimizer, Agent.hook],
    *[Agent.shared_parameters, Agent.joint_optimizer] * 2,
    *[Agent.intrusion] * 9,
    Agent.delayed_update,
]


def generate(random: Random) -> WideProgram:
    agent = Agent(random)
    for flaw in sorted(random.sample(FLAWS, random.choice([0, 1, 1, 1, 2, 2])), key=FLAWS.index):
        flaw(agent, random.choice(agent.names))
    text = completed(agent.text())
    return WideProgram(text, text)
