"""A name such as `self.opt` or `agent.opt` means one object now, and another the next time."""

from proving import assert_proved, each_case, never, trial_of

from autofix.proof.arguments import first_doubt

AGENTS = """\
class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(4, 4)
        self.opt = torch.optim.SGD(self.net.parameters())
class Team:
    def __init__(self):
        self.agents = [Agent() for _ in range(2)]
    def learn(self):
        joint = torch.cat([agent.net(agent.net(x)) for agent in self.agents])
        for agent in self.agents:
            {before}
            - joint.sum().backward(retain_graph=True)
            + joint.sum().backward(retain_graph=True, inputs=list({listed}.parameters()))
            agent.opt.step()
            {after}
Team().learn()
"""
STAGES = """\
class Stage:
    def __init__(self):
        self.net = nn.Linear(4, 4)
        self.opt = torch.optim.SGD(self.net.parameters())
    def learn(self, y):
        {before}
        - self.net(y).sum().backward(retain_graph=True)
        + self.net(y).sum().backward(retain_graph=True, inputs=list(self.net.parameters()))
        self.opt.step()
        {after}
def build():
    return Stage()
a, b = {built}
for n in range(100):
    y = (a.net(a.net(x)) + b.net(b.net(x))).tanh()
    a.learn(y)
    b.learn(y)
"""
CLIPPED = """\
class Wrapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = unseen.build()
        self.last = nn.Linear(4, 4)
    def forward(self, x):
        return self.last(self.inner(x))
def update(optimizer, network, loss):
    optimizer.zero_grad()
    loss.backward()
    for part in network.modules():
        nn.utils.clip_grad_norm_(part.{method}(), 1)
    optimizer.step()
actor, critic = Wrapped(), Wrapped()
actor_opt, critic_opt = torch.optim.SGD(actor.parameters()), torch.optim.SGD(critic.parameters())
for n in range(100):
    own, other = critic(x).mean(), critic(actor(x)).sum()
    - update(critic_opt, critic, own)
    update(actor_opt, actor, other)
    + update(critic_opt, critic, own)
"""


def agents(before="agent.opt.zero_grad()", after="", listed="agent.net"):
    return AGENTS.format(before=before, after=after, listed=listed)


def stages(built="Stage(), Stage()", before="", after="self.opt.zero_grad()"):
    return STAGES.format(built=built, before=before, after=after)


PROVED = {
    "each agent zeroes before its pass": agents(),
    "each instance zeroes before its pass": stages(before="self.opt.zero_grad()", after=""),
    "another package's module lists its parameters": CLIPPED.format(method="parameters"),
}

HELD = {
    "each agent zeroes after its step": agents("", "agent.opt.zero_grad()"),
    "an agent zeroes only sometimes": agents("if unseen.fresh(): agent.opt.zero_grad()"),
    "the pass is confined to the first agent": agents(
        "agent.opt.zero_grad(); first = self.agents[0]; first.net.train()", listed="first.net"
    ),
    "one more step after the loop": agents()
    + never("team = Team(); team.learn(); team.agents[0].opt.step()"),
    "one instance's pass feeds another's step": stages(),
    "a function builds both instances": stages("build(), build()"),
    "a loop builds both instances": stages("[Stage() for _ in range(2)]"),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(HELD)
def test_the_source_alone_gives_a_doubt(text):
    assert "gradients" in first_doubt(trial_of(text).subject).text


def test_another_method_of_an_unknown_module_may_do_more_than_list():
    doubt = first_doubt(trial_of(CLIPPED.format(method="sample_weights")).subject)
    assert "sample_weights" in doubt.text
