"""Programs that silently train wrongly, and sound look-alikes.

Each runs in a fork of its own, so that one start of torch serves all. A line that is to be blamed
has the rule's name in a comment.
"""

import copy
import multiprocessing
from itertools import chain

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import SGD, Adam, AdamW
from torch.utils.checkpoint import checkpoint

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(4, 8), nn.Tanh())
        self.body = nn.Sequential(nn.Linear(8, 8), nn.Tanh())
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.body(self.stem(x)))


def batch():
    return torch.randn(6, 4)


def train(optimizer, forward, steps=4):
    for _ in range(steps):
        loss = (forward(batch()) - 1).pow(2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def between(change):
    """Trains a network whose stem's result goes through the change."""
    net = Net()
    train(Adam(net.parameters()), lambda x: net.head(change(net.stem(x))))


@program
def inner_layer_detached():
    net = Net()

    def forward(x):
        h = net.stem(x)
        return net.head(h + net.body(h).detach())  # graph-cut

    train(Adam(net.parameters()), forward)


@program
def constant_term():
    net, teacher = Net(), nn.Linear(4, 8)
    optimizer = Adam(net.parameters())
    for _ in range(4):
        x = batch()
        with torch.no_grad():  # graph-cut
            hint = teacher(x)
            guided = net.get_submodule("stem")(x)
        optimizer.zero_grad()
        loss = net.head(hint).pow(2).mean() + 0.5 * F.mse_loss(guided, hint)
        (loss / 2).backward()
        optimizer.step()


@program
def compared_after_a_harmless_detach():
    def fire(h):
        h = h - (h * 2).detach()
        return (h > 0).float()  # graph-cut

    between(fire)


@program
def captured_by_a_function():
    class Solve(torch.autograd.Function):
        @staticmethod
        def forward(ctx, field, state):
            return field(state)

        @staticmethod
        def backward(ctx, gradient):
            return None, gradient

    net = Net()

    def forward(x):
        context = net.stem(x)
        state = net.body(torch.ones(6, 8))
        return net.head(Solve.apply(context.add, state))  # graph-cut

    train(Adam(net.parameters()), forward)


@program
def data():
    between(lambda h: h.data.view(6, 8))  # graph-cut


@program
def wrapped_again():
    between(lambda h: torch.tensor(h, requires_grad=True))  # graph-cut


@program
def through_numpy():
    def smooth(h):
        values = h.detach().cpu().numpy()  # graph-cut
        return torch.from_numpy(values.cumsum(1))

    between(smooth)


@program
def through_a_list():
    between(lambda h: torch.tensor(h.tolist()))  # graph-cut


@program
def term_as_a_number():
    net, extra = Net(), nn.Linear(2, 1)

    def forward(x):
        out = net(x)
        penalty = extra(out).pow(2).mean().item()  # graph-cut
        return out + 0.5 * penalty

    train(Adam(chain(net.parameters(), extra.parameters())), forward)


@program
def generated_weights_assigned():
    net, generator = Net(), nn.Linear(4, 16)

    def forward(x):
        generated = generator(x[0]).view(2, 8)
        net.head.weight.data = generated  # graph-cut
        return net(x)

    train(Adam([*net.parameters(), *generator.parameters()]), forward)


@program
def rounded():
    between(lambda h: (h * 4).round())  # graph-cut


@program
def softmax_of_one():
    net, score = Net(), nn.Linear(4, 1)
    optimizer = Adam([*net.parameters(), *score.parameters()])
    train(optimizer, lambda x: net(x) * score(x).softmax(-1))  # graph-cut


@program
def routed_by_argmax():
    net = nn.ModuleDict({"router": nn.Linear(4, 2), "experts": nn.Linear(4, 2)})

    def forward(x):
        choice = net.router(x).argmax(1, keepdim=True)  # graph-cut
        return net.experts(x).gather(1, choice)

    train(Adam(net.parameters()), forward)


@program
def sampled():
    between(lambda h: torch.distributions.Normal(h, 1).sample())  # graph-cut


@program
def helper_without_gradients():
    net = Net()

    @torch.no_grad()  # graph-cut
    def encode(x):
        return net.stem(x)

    train(Adam(net.parameters()), lambda x: net.head(encode(x)))


@program
def own_group_under_no_grad():
    net = Net()

    def forward(x):
        with torch.no_grad():  # graph-cut
            h = net.stem(x)
        return net.head(h)

    groups = [{"params": net.stem.parameters(), "lr": 1e-4}, {"params": net.head.parameters()}]
    train(Adam(groups), forward)


@program
def checkpointed_data():
    net = Net()

    def forward(x):
        return net.head(checkpoint(net.stem, x, use_reentrant=True))  # graph-cut

    train(Adam(net.parameters()), forward)


@program
def hook_drops_result():
    net = Net()
    net.adapter = nn.Linear(8, 8)

    def hook(module, inputs, output):
        output = output + net.adapter(output)  # graph-cut

    net.body.register_forward_hook(hook)
    train(Adam(net.parameters()), net)


@program
def function_returns_none():
    class Clip(torch.autograd.Function):
        @staticmethod
        def forward(ctx, h):
            return h.clamp(-1, 1)

        @staticmethod
        def backward(ctx, gradient):
            return None

    between(lambda h: Clip.apply(h))  # graph-cut


def adversarial(for_generator):
    generator, critic = nn.Linear(4, 4), Net()
    first, second = Adam(generator.parameters()), Adam(critic.parameters())
    for _ in range(4):
        fake = generator(batch())
        second.zero_grad()
        (critic(fake.detach()).mean() - critic(batch()).mean()).backward()
        second.step()
        first.zero_grad()
        (-critic(for_generator(fake)).mean()).backward()
        first.step()


@program
def generator_detached():
    adversarial(lambda fake: fake.detach())  # graph-cut


@program
def log_probabilities_listed_after_a_check_of_arguments():
    net = Net()

    def policy(x):
        return torch.distributions.Categorical(logits=net.head(x)), net.stem(x[:, :4]).sum()

    def loss(chosen, value):
        return torch.tensor(chosen.tolist()).sum() + value  # graph-cut

    def forward(x):
        distribution, value = policy(torch.cat([x, x], 1))
        chosen = distribution.log_prob(distribution.sample())
        return loss(chosen, value)

    train(Adam([*net.head.parameters(), *net.stem.parameters()]), forward)


@program
def head_replaced():
    net = Net()
    optimizer = Adam(net.parameters())
    net.head = nn.Linear(8, 3)  # untrained-parameter
    train(optimizer, net)


@program
def model_copied():
    net = Net()
    optimizer = AdamW(net.parameters())
    net = copy.deepcopy(net)  # untrained-parameter
    train(optimizer, net)


@program
def weights_assigned():
    net = Net()
    optimizer = Adam(net.parameters())
    net.stem.load_state_dict(Net().stem.state_dict(), assign=True)  # untrained-parameter
    train(optimizer, net)


@program
def filtered_out():
    net = Net()
    chosen = [each for name, each in net.named_parameters() if not name.startswith("h")]
    train(Adam(chosen), net)  # untrained-parameter


@program
def first_stage_left_out():
    net = Net()
    net.summary = nn.Sequential(nn.Linear(4, 2), nn.Tanh(), nn.Linear(2, 4))
    chosen = [each for name, each in net.named_parameters() if "summary" not in name]
    train(Adam(chosen), lambda x: net(net.summary(x)))  # untrained-parameter


@program
def separate_head_left_out():
    net, head = Net(), nn.Linear(2, 2)
    train(Adam(net.parameters()), lambda x: head(net(x)))  # untrained-parameter


@program
def one_generator_left_out_and_both_reached_by_the_critics_loss():
    there, back, critic = nn.Linear(4, 4), nn.Linear(4, 4), Net()
    first = Adam(there.parameters())  # untrained-parameter
    second = Adam(critic.parameters())
    for _ in range(4):
        x = torch.randn(8, 4)
        first.zero_grad()
        (back(there(x)) - x).pow(2).mean().backward()
        first.step()
        second.zero_grad()
        critic(back(there(x))).mean().backward()
        second.step()


@program
def critic_given_the_generators_weights():
    generator, critic = nn.Linear(4, 4), Net()
    second = Adam(generator.parameters())  # untrained-parameter
    first = Adam(generator.parameters())
    for _ in range(4):
        train(first, lambda x: -critic(generator(x)), 1)
        train(second, lambda x: critic(generator(x).detach()), 1)


@program
def generator_used_up():
    net = Net()
    stem = chain(net.stem.parameters(), net.body.parameters())
    assert list(stem)
    train(Adam([{"params": stem}, {"params": net.head.parameters()}]), net)  # untrained-parameter


@program
def copied_midway():
    net = Net()
    optimizer = Adam(net.parameters())
    train(optimizer, net, 2)
    net = copy.deepcopy(net)  # untrained-parameter
    train(optimizer, net, 3)


@program
def criterion_left_out():
    net, temperature = Net(), nn.Parameter(torch.ones(()))
    optimizer = Adam(net.parameters())  # untrained-parameter
    train(optimizer, lambda x: net(x) * temperature)


@program
def plain_list():
    net = Net()
    net.extras = [nn.Linear(2, 2) for _ in range(2)]  # untrained-parameter
    train(Adam(net.parameters()), lambda x: net.extras[1](net.extras[0](net(x))))


@program
def built_in_forward():
    net = Net()

    def forward(x):
        return nn.Linear(2, 2)(net(x))  # untrained-parameter

    train(Adam(net.parameters()), forward)


@program
def thawed_too_late():
    net = Net()
    net.stem.requires_grad_(False)
    optimizer = Adam(each for each in net.parameters() if each.requires_grad)
    train(optimizer, net, 2)
    net.stem.requires_grad_(True)  # untrained-parameter
    train(optimizer, net, 3)


@program
def flag_on_a_module():
    net = Net()
    net.stem.requires_grad_(False)
    net.stem.requires_grad = True  # untrained-parameter
    train(Adam(net.parameters()), net)


@program
def frozen_through_the_teacher():
    net, teacher = Net(), Net()
    teacher.stem = net.stem
    optimizer = Adam(net.parameters())
    teacher.requires_grad_(False)  # untrained-parameter
    train(optimizer, lambda x: net(x) - teacher(x))


@program
def caught_by_a_broad_freeze():
    net = Net()
    net.body.append(adapter := nn.LayerNorm(8))
    net.body.requires_grad_(False)  # untrained-parameter
    train(Adam([*net.stem.parameters(), *adapter.parameters(), *net.head.parameters()]), net)


@program
def frozen_through_a_target():
    net = Net()
    target = nn.Sequential(net.stem, nn.Linear(8, 2))
    target.requires_grad_(False)  # untrained-parameter
    train(Adam(net.parameters()), lambda x: net(x) - target(x))


def with_new_head(frozen):
    net = Net()
    net.head = nn.Linear(8, 2)
    frozen(net)
    net.body.requires_grad_(True)
    train(Adam(net.parameters()), net)


@program
def new_head_frozen():
    with_new_head(lambda net: net.requires_grad_(False))  # untrained-parameter


def with_filtered_optimizer(net, frozen):
    frozen(net)
    net.body.requires_grad_(True)
    train(Adam(each for each in net.parameters() if each.requires_grad), net)


@program
def new_head_frozen_and_filtered_out():
    net = Net()
    net.head = nn.Linear(8, 2)
    with_filtered_optimizer(net, lambda net: net.requires_grad_(False))  # untrained-parameter


@program
def sound_new_layer_with_the_old_values():
    net = Net()
    old = net.stem[0]
    net.stem[0] = nn.Linear(4, 8, bias=False)
    net.stem[0].weight.data.copy_(old.weight)
    with_filtered_optimizer(net, lambda net: net.requires_grad_(False))


@program
def sound_new_head():
    with_new_head(lambda net: net.stem.requires_grad_(False))


def deep():
    return nn.Sequential(*(nn.Linear(4, 4) for _ in range(12)))


@program
def prefix_without_its_dot():
    net = deep()
    for name, each in net.named_parameters():
        each.requires_grad = not name.startswith(("0", "1"))  # untrained-parameter
    train(Adam(net.parameters()), net)


@program
def sound_frozen_ends():
    for frozen in (range(11), (0, 1, 11)):
        net = deep()
        for number in frozen:
            net[number].requires_grad_(False)
        train(Adam(net.parameters()), net)


@program
def one_of_two_never_stepped():
    net = Net()
    first = Adam(net.stem.parameters())
    second = Adam([*net.body.parameters(), *net.head.parameters()])  # update-order
    for _ in range(3):
        first.zero_grad(), second.zero_grad()
        (net(batch()).sum() + torch.zeros((), requires_grad=True)).backward()
        first.step()


@program
def other_optimizer_stepped_with_a_closure():
    net = Net()
    first = Adam(net.stem.parameters())
    second = Adam([*net.body.parameters(), *net.head.parameters()])  # update-order
    for _ in range(3):
        first.zero_grad(), second.zero_grad()
        net(batch()).sum().backward()
        first.step(lambda: None)


class Repeating(nn.Module):
    def __init__(self):
        super().__init__()
        self.upper = nn.Linear(4, 4)
        self.lower = nn.Linear(4, 4)  # untrained-parameter
        self.unused_head = nn.Linear(4, 2)

    def forward(self, x):
        return self.upper(self.upper(x).tanh())


@program
def twin_called_twice():
    net = Repeating()
    train(Adam(net.parameters()), net)


@program
def never_unfrozen():
    generator, critic = nn.Linear(4, 4), Net()
    first, second = Adam(generator.parameters()), Adam(critic.parameters())
    for _ in range(4):
        train(second, lambda x: critic(generator(x)), 1)
        critic.requires_grad_(False)  # untrained-parameter
        train(first, lambda x: -critic(generator(x)), 1)


@program
def both_factors_zero():
    net = Net()
    net.down = nn.Parameter(torch.zeros(4, 2))  # untrained-parameter
    net.up = nn.Parameter(torch.zeros(2, 2))
    train(Adam(net.parameters()), lambda x: net(x) + x @ net.down @ net.up)


@program
def zeroed_before_the_step():
    net = Net()
    optimizer = Adam(net.parameters())
    for _ in range(3):
        net(batch()).sum().backward()
        net.zero_grad(set_to_none=False)  # update-order
        optimizer.step()


@program
def accumulation_dropped():
    net = Net()
    optimizer = Adam(net.parameters())
    for number in range(6):
        optimizer.zero_grad()  # update-order
        net(batch()).sum().backward()
        if number % 2:
            optimizer.step()


@program
def never_zeroed():
    net = Net()
    optimizer = Adam(net.parameters())
    for _ in range(4):
        net(batch()).sum().backward()
        optimizer.step()  # update-order


@program
def never_stepped():
    net = Net()
    optimizer = Adam(net.parameters())  # update-order
    for _ in range(4):
        optimizer.zero_grad()
        net(batch()).sum().backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1)


def distances(h):
    return (h[:, None] - h).pow(2).sum(-1)


@program
def root_of_zero():
    between(lambda h: h + distances(h).sqrt().mean())  # nan-gradient


@program
def masked_logarithm():
    def change(h):
        logarithms = (h * (h > 0)).log()  # nan-gradient
        return torch.where(h > 0, logarithms, 0)

    between(change)


@program
def logarithm_of_a_negative():
    between(lambda h: h.log() * 2)  # nan-gradient


@program
def power_of_zero_late_in_the_run():
    net, steps = Net(), iter(range(14))

    def forward(x):
        return (net(x).sigmoid() * (next(steps) != 10)).pow(0.45)  # nan-gradient

    train(Adam(net.parameters()), forward, 14)


def scaled(loss_of, scale):
    net = Net()
    optimizer, scaler = SGD(net.parameters(), 0.1), torch.amp.GradScaler("cpu", scale)
    for _ in range(5):
        with torch.autocast("cpu", torch.float16):
            loss = loss_of(net(batch()).float())
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()


@program
def every_step_skipped():
    scaled(lambda out: distances(out).sqrt().mean(), 2.0**16)  # nan-gradient


@program
def sound_teachers():
    pair = nn.ModuleDict({"student": Net(), "teacher": Net()})

    def forward(x):
        wanted = pair.teacher(x)
        return F.cosine_similarity(pair.student(x), wanted.detach())

    train(Adam(pair.parameters()), forward)
    net, small = Net(), nn.Linear(4, 2)
    train(Adam(net.parameters()), lambda x: net(x) - small(x))


@program
def sound_target_of_a_fused_loss():
    class Distance(torch.autograd.Function):
        @staticmethod
        def forward(ctx, out, wanted):
            ctx.gap = out * 2 - wanted
            return ctx.gap.pow(2).sum()

        @staticmethod
        def backward(ctx, gradient):
            return 4 * ctx.gap * gradient, None

    pair = nn.ModuleDict({"student": Net(), "teacher": Net()})
    optimizer = Adam(pair.parameters())
    for x in torch.randn(4, 6, 4):
        optimizer.zero_grad()
        Distance.apply(pair.student(x), pair.teacher(x).detach()).backward()
        optimizer.step()


@program
def sound_unusual_layers():
    net = nn.Sequential(
        nn.Embedding(9, 4, sparse=True),
        nn.LazyLinear(3),
        nn.utils.parametrizations.weight_norm(nn.Linear(3, 3)),
        nn.utils.spectral_norm(nn.Linear(3, 3)),
        nn.LSTM(3, 3),
    )
    train(SGD(net.parameters(), 0.1), lambda _: net(torch.randint(9, (2, 3)))[0])


@program
def sound_fixed_kernel():
    net = Net()

    def forward(x):
        blur = nn.Linear(2, 2, bias=False)
        blur.weight.data = torch.full((2, 2), 0.5)
        return blur(net(x))

    train(Adam(net.parameters()), forward)


@program
def sound_divergence():
    net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    train(SGD(net.parameters(), 1e3), net, 12)


@program
def sound_gan():
    adversarial(lambda fake: fake)


@program
def sound_frozen_backbones():
    for freeze in (lambda stem: stem.requires_grad_(False), lambda stem: None):
        net = Net()
        optimizer = Adam(net.parameters())
        freeze(net.stem)

        def forward(x, net=net):
            with torch.no_grad():
                h = net.stem(x)
            return net.head(h)

        train(optimizer, forward)


@program
def sound_probes():
    net = Net()
    train(Adam(net.head.parameters()), net)
    other = Net()
    train(Adam(other.parameters()), lambda x: other.head(other.stem(x).detach()))


@program
def sound_probe_on_a_variable():
    net = Net()

    def forward(x):
        h = net.stem(x)
        return net.head(h.detach())

    train(Adam(net.parameters()), forward)


def small_network():
    return nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 2))


@program
def sound_fixed_network_after():
    net, judge = Net(), small_network()
    train(Adam(net.parameters()), lambda x: judge(net(x)))


@program
def sound_features_of_both_sides():
    both = nn.ModuleDict({"net": Net(), "judge": small_network()})
    train(Adam(both.net.parameters()), lambda x: both.judge(both.net(x)) - both.judge(x[:, :2]))


@program
def sound_lower_layers_left_out():
    net = deep()
    train(Adam(net[3:].parameters()), net)


@program
def sound_fixed_embedding():
    net = Net()
    optimizer, words = Adam(net.parameters()), nn.Embedding(5, 4)
    train(optimizer, lambda _: net(words(torch.randint(5, (6,)))))


@program
def sound_target_and_average():
    agent = nn.ModuleDict({"online": Net()})
    agent.target = copy.deepcopy(agent.online)
    optimizer = Adam(agent.online.parameters())
    average = torch.optim.swa_utils.AveragedModel(agent.online)
    for _ in range(3):
        train(optimizer, lambda x: agent.online(x) - agent.target(x), 1)
        average.update_parameters(agent.online)


@program
def sound_fixed_critic():
    net, critic = Net(), nn.Linear(2, 2).eval()
    train(Adam(net.parameters()), lambda x: critic(net(x)))


@program
def sound_idle_expert_and_logged_head():
    net = Net()
    net.experts = nn.ModuleList(nn.Linear(2, 2) for _ in range(2))
    net.extra, log = nn.Linear(2, 1), []

    def forward(x):
        out = net(x)
        log.append(net.extra(out).mean().item())
        return 0.5 * net.experts[0](out) + net.experts[1](out[:0]).sum() + torch.tensor(1.0)

    train(Adam(net.parameters()), forward)


@program
def sound_warm_ups():
    net = Net()
    nn.init.zeros_(net.head.weight)
    optimizer = Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: step / 4)
    for step in range(7):
        keep = (lambda h: h.detach()) if step < 5 else (lambda h: h)
        train(optimizer, lambda x, keep=keep: net.head(net.body(keep(net.stem(x)))), 1)
        schedule.step()


@program
def sound_straight_through():
    between(lambda h: h + (h.round() - h).detach())


@program
def sound_gradients_by_hand():
    net = Net()
    optimizer = SGD(net.parameters(), 0.1)
    for _ in range(3):
        sums = [torch.zeros_like(each) for each in net.parameters()]
        for row in batch():
            optimizer.zero_grad()
            net(row).sum().backward()
            sums = [s + each.grad for s, each in zip(sums, net.parameters(), strict=True)]
        for total, each in zip(sums, net.parameters(), strict=True):
            each.grad = total
        optimizer.step()
        for each in net.parameters():
            each.grad.data.zero_()


@program
def sound_master_weights():
    net = Net()
    masters = [each.detach().clone().requires_grad_() for each in net.parameters()]
    optimizer = Adam(masters)
    for _ in range(3):
        net.zero_grad()
        net(batch()).sum().backward()
        for master, each in zip(masters, net.parameters(), strict=True):
            master.grad = each.grad.clone()
        optimizer.step()
        for master, each in zip(masters, net.parameters(), strict=True):
            each.data.copy_(master.data)


@program
def sound_closure():
    net, x = Net(), batch()
    optimizer = torch.optim.LBFGS(net.parameters(), max_iter=3)

    def closure():
        optimizer.zero_grad()
        loss = net(x).pow(2).mean()
        loss.backward()
        return loss

    for _ in range(3):
        optimizer.step(closure)


@program
def sound_scaler():
    scaled(lambda out: F.mse_loss(out, torch.ones(6, 2)), 2.0**22)


@program
def sound_mended_gradients():
    net = Net()
    optimizer = SGD(net.parameters(), 0.1)
    for _ in range(4):
        optimizer.zero_grad()
        distances(net(batch())).sqrt().mean().backward()
        for each in net.parameters():
            each.grad.nan_to_num_(0, 0, 0)
        optimizer.step()


@program
def sound_masked_infinity():
    between(lambda h: h.relu().sqrt())


if __name__ == "__main__":
    # The first step imports much, which the forks then share.
    SGD([torch.zeros(1, requires_grad=True)], 0.1).zero_grad()
    for each in PROGRAMS:
        torch.manual_seed(0)
        child = multiprocessing.get_context("fork").Process(target=each)
        child.start()
        child.join()
