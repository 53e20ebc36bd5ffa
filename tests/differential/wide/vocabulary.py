"""Source templates. `{a}` is a 4 by 4 tensor, `{b}` an operand and `{k}` a name not yet used."""

NETWORKS = [
    "nn.Linear(4, 4)",
    "nn.Linear(4, 4)",
    "nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))",
    "nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), nn.Linear(4, 4))",
    "nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, eps=0.1), nn.Linear(4, 4))",
    "nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.2), nn.Linear(4, 4))",
    "nn.Sequential(nn.Linear(4, 4), Tracker(), nn.Linear(4, 4))",
    "nn.Sequential(nn.Linear(4, 4), Apply(Noisy), nn.Linear(4, 4))",
    "Stack(6)",
]
NETWORKS_THAT_SAVE_OUTPUT = ["nn.Sequential(nn.Linear(4, 4), nn.Sigmoid())", "Gate()"]
OPTIMIZERS = [
    "torch.optim.SGD({}, lr=0.05)",
    "torch.optim.SGD({}, lr=0.05)",
    "torch.optim.SGD({}, lr=0.05, momentum=0.5, weight_decay=0.1)",
    "torch.optim.Adam({}, lr=0.05, eps=0.01)",
    "torch.optim.RMSprop({}, lr=0.01, eps=0.01, momentum=0.5)",
]

INPUTS = ["torch.randn(4, 4)"] * 3 + ["torch.randn(4, 4).t()"]
# Inputs whose memory outlasts the round, so that a write shows in the next.
LASTING_INPUTS = [
    "batch",
    "batch[:]",
    "torch.as_tensor(batch)",
    "torch.from_numpy(array)",
    "torch.as_tensor(array)",
    "torch.asarray(array)",
    "torch.from_dlpack(array)",
    "torch.tensor(array)",
]

SAVES_OUTPUT = ["torch.tanh({a})", "{a}.sigmoid()", "F.relu({a})", "F.softmax({a}, dim=-1)"]
SAVES_INPUT = ["torch.sin({a})", "{a} ** 2", "F.gelu({a})", "{a} @ weight"]
OPS = [*SAVES_OUTPUT, *SAVES_INPUT, "{a} + x", "{a} * 0.7", "norm({a})"]
OPS += ["Noisy.apply({a})", "Drifting.apply({a})"]
# Operations whose backward pass may fail or go wrong the second time, and what each one means.
FRAGILE_OPS = [
    ("Popping.apply({a})", "{a} * 2"),
    ("Overwriting.apply({a})", "{a}.sin()"),
    ("Apply(Overwriting)({a})", "{a}.sin()"),
    ("Doubling.apply({a})", "{a} * 2"),
    ("compiled({a})", "{a}.tanh().sin()"),
]
# Six blocks, and the slices that a program takes of them or of their results.
BLOCKS = [
    "nn.ModuleList([nn.Linear(4, 4) for _ in range(6)])",
    "nn.ModuleList(nn.Linear(4, 4) for _ in range(6))",
    "[nn.Linear(4, 4) for _ in range(6)]",
    "nn.Sequential(*[nn.Linear(4, 4) for _ in range(6)])",
    "Stack(6).blocks",
]
SLICES = ["[4:]", "[4:]", "[5:]", "[2:][2:]", "[3::2]", "[:-4]", "[-2:]", "[:2]", "[6:]"]
TERMS = ["torch.sin({a} + 0.3).mean()", "({a} - 0.4).pow(2).mean()", "{a}.mean()"]
LOSSES = ["({a} * probe).mean()", "({a} - probe).pow(2).mean()", "torch.sin({a} + probe).mean()"]

# Each keeps the shape, and gives its argument, a view of it or a copy, often depending on strides.
RELAYS = [
    *["{a}", "{a}.t()", "{a}.permute(1, 0)", "{a}.contiguous()", "{a}.t().contiguous()"],
    *["{a}.reshape(4, 4)", "{a}.t().reshape(4, 4)", "{a}.flatten().view(4, 4)", "{a}.flatten(1)"],
    *["{a}.float()", "{a}.to(torch.float32)", "{a}.type_as(probe)", "torch.as_tensor({a})"],
    *["{a}.clone()", "identity({a})", "idle_drop({a})", "F.dropout({a}, 0.3, training=False)"],
    *["same({a})", "capped({a})", "Box().keep({a})", "(lambda t: t)({a})", "next(echo({a}))"],
    "max({a}, probe, key=torch.numel)",
    "min([probe, {a}], key=lambda t: -t.dim())",
    # From here on, things that an analyser is unlikely to have a model of.
    *["{a}.mT", "{a}.adjoint()", "{a}.real", "{a}.conj()", "+{a}", "{a}.resolve_neg()"],
    *["torch.atleast_2d({a})", "torch.broadcast_to({a}, (4, 4))", "{a}.sum_to_size(4, 4)"],
    *['torch.einsum("ij->ji", {a})', "{a}.swapaxes(0, 1)", "torch.moveaxis({a}, 0, 1)"],
    *["{a}.to_dense()", "torch.ops.aten.alias({a})", "{a}.as_subclass(torch.Tensor)"],
    *['made["relay"]({a})', "rebuilt({a})", "dispatched({a})", "cached({a})"],
    "operator.itemgetter(0)([{a}])",
    'operator.methodcaller("t")({a})',
    "functools.partial(same, {a})()",
    "functools.reduce(operator.add, [{a}])",
    "next(itertools.cycle([{a}]))",
    'eval("t", dict(t={a}))',
]
# The same, but of any shape.
PARTS = [
    *["{a}[0]", "{a}[:, 0].reshape(-1, 1)", "{a}[:2].flatten()", "{a}[:, :2].flatten()"],
    *["{a}.t().reshape(-1)", "{a}.t().reshape(2, 2, 4)", "{a}[1:].contiguous()", "{a}.ravel()"],
    *["{a}.detach()", "{a}.data", "copy.copy({a}.detach())", "{a}[[0, 1]]"],
    *["{a}.diagonal()", "torch.linalg.diagonal({a})", "{a}.unfold(1, 2, 2)", "{a}.narrow(1, 1, 2)"],
    *["{a}.unflatten(1, (2, 2))", "{a}.as_strided((2,), (1,))", "torch.atleast_3d({a})"],
    *["{a}.tensor_split(2)[0]", "torch.hsplit({a}, 2)[1]", "{a}[torch.tensor(1)]"],
    "max({a}[0, 0] - 9, {a}[1, 1])",
    "min(probe.abs().sum() + 9, {a}[1, 1])",
]
# A statement that keeps a tensor, and the expression that gets it back.
KEEPERS = [
    ("{k} = [{a}]", "{k}[0]"),
    ("{k} = dict(value={a})", '{k}["value"]'),
    ("remember({a})", "kept[-1]"),
    ("{k} = Box()\n{k}.keep({a})", "{k}.value"),
    ("{k} = Sealed({a})", "{k}.value"),
    ("{k} = Proxy(value={a})", "{k}.value"),
    ("{k} = Tap()\n{k}({a})", "{k}.last"),
    ("{k} = lambda t={a}: t", "{k}()"),
    ("{k} = lambda: {a}", "{k}()"),
    ("{k} = make_cell()\n{k}[0]({a})", "{k}[1]()"),
    ("{k} = echo({a})", "next({k})"),
    ("{k} = (t for t in [{a}])", "next({k})"),
    ("{k} = {a}.detach().float().numpy()", "torch.tensor({k})"),
    ("{k} = np.asarray({a}.detach().float())", "torch.from_numpy({k}.copy())"),
    ("{k} = queue.Queue()\n{k}.put({a})", "{k}.get_nowait()"),
    ("{k} = []\nheapq.heappush({k}, (0, {a}))", "heapq.heappop({k})[1]"),
    ("{k} = collections.deque(maxlen=2)\n{k}.appendleft({a})", "{k}[0]"),
    ("{k} = collections.ChainMap(dict(value={a}))", '{k}["value"]'),
    ("{k} = types.SimpleNamespace()\nvars({k}).update(value={a})", "{k}.value"),
    ("{k} = Box()\nsetattr({k}, 'eulav'[::-1], {a})", "{k}.value"),
    ("{k} = [None]\noperator.setitem({k}, 0, {a})", "{k}[0]"),
    ("{k} = functools.partial(torch.mul, {a})", "{k}(0.9)"),
    ("{k} = types.MethodType(same, {a})", "{k}()"),
    ("{k} = {a}.mul", "{k}(0.9)"),
    ("{k}_box = Sealed({a})\n{k} = weakref.ref({k}_box)", "{k}().value"),
    ('made["stash"]({a})', 'made["last"]'),
]

OPERANDS = ["x", "x", "probe", "0.4", "x.t()", "probe.double()", "x.double()", "net_a(x)"]
AUGMENTED = ["{a} += {b}", "{a} *= {b}", "{a} -= 0.3", "{a} *= -0.6", "{a} /= 1.5"]
METHODS = [
    *["{a}.add_({b})", "{a}.mul_({b})", "{a}.clamp_(min=0.3)", "{a}.tanh_()"],
    "{a}.masked_fill_(probe > 0, 0.1)",
]
INDEXED = ["{a}[0] = 0.3", "{a}[:, :2] *= 0.6", "{a}[1] += 0.4"]
LAYERS = [
    *["{a} = relu({a})", "{a} = drop({a})", "{a} = leaky({a})", "relu({a})"],
    *["{a} = F.leaky_relu({a}, 0.2, inplace=True)", "{a} = F.hardtanh({a}, 0.2, 0.6, True)"],
]
INDIRECT = [
    "{a} = shift({a}, {b})",
    "shift({a}, {b})",
    "damp({a})",
    "def {k}():\n    {a}.mul_(0.6)\n{k}()",
    "def {k}():\n    {scope} {a}\n    {a} *= 0.6\n{k}()",
    "for {k} in [{a}]:\n    {k} *= 0.6",
    "{a} = operator.imul({a}, 0.6)",
]
WRITES = [AUGMENTED, AUGMENTED, METHODS, METHODS, INDEXED, LAYERS, LAYERS, INDIRECT]
UNTRACKED = ["{a}.data.mul_(-0.6)", "{a}.detach().numpy()[0] = 0.3"]
# Objects with a `value` that cannot be assigned, or not without a trace.
HOLDERS = ["Sealed({a})", "Pair({a}, 0)", "Frozen({a})", "Counted({a})", "Proxy(value={a})"]

# Ways into bfloat16, as headers of a `with`.
AUTOCASTS = [
    'torch.autocast("cpu", dtype=torch.bfloat16)',
    'torch.autocast("cpu", dtype=torch.bfloat16, enabled=settings["extra"])',
    'operator.attrgetter("autocast")(torch)("cpu", torch.bfloat16)',
    'made["relay"](torch.autocast("cpu", torch.bfloat16))',
]

# Conditions that change only after several rounds.
LATE = [
    *["step % 7 == 6", "step > 5", "step < 6", "epoch > 2", "count == 7", "count % 6 == 5"],
    *["warm", "len(history) > 5", "next(ticks) > 5"],
    *["pending.pop() < 4", "next(phases)"],
]
# Loops whose body first runs after several rounds, with no `if` to show it.
LATE_LOOPS = ["for _ in range(step // 6):", "for _ in history[6:7]:", "for _ in agenda.pop():"]
OPTIONS = [
    *['settings["extra"]', 'not settings["plain"]', 'settings["plain"]', "args.extra"],
    *['os.environ.get("GENERATED_OPTION") is None', 'zlib.crc32(b"run") > 5'],
    *['settings["extra"] and args.extra and not settings["plain"]', "probe.abs().sum() > 0"],
]
# A statement that raises, and what it raises.
FAILURES = [
    ('settings["missing"]', "KeyError"),
    ('int("auto")', "ValueError"),
    ("import a_missing_module", "ImportError"),
    ("probe.view(3)", "RuntimeError"),
    ("[].pop()", "IndexError"),
]
# Enough steps to use up an analyser's budget before it gets to what follows.
BUSYWORK = f"""\
ACIDS = {list("ACDEFGHIKLMNPQRSTVWY")}
motifs = [a + b + c + d for a in ACIDS for b in ACIDS for c in ACIDS for d in ACIDS]"""
# Ways to call the function `{k}`.
CALLS = [
    "{k}()",
    "functools.partial({k})()",
    'made["call"]({k})',
    "operator.call({k})",
    "weakref.ref({k})()()",
    "list(itertools.starmap({k}, [()]))",
    "heapq.nsmallest(1, [0], key=lambda _: {k}())",
    "with contextlib.ExitStack() as stack:\n    stack.callback({k})",
]

# Statements that make the order of updates, or a gradient that looks unused, matter.
EFFECTS = [
    '{opt}.param_groups[0]["lr"] *= 0.7',
    'for group in {opt}.param_groups:\n    group["lr"] = 0.1 / (step + 3)',
    "{opt}.param_groups[0].update(weight_decay=0.1 * (step % 3))",
    "print(gradient_size({net}))",
    "print(weight_size({net}))",
    "log.append(gradient_size({net}))",
    "log.append(weight_size({net}))",
    "log.append(torch.rand(()).item())",
    "nn.utils.clip_grad_norm_({net}.parameters(), 0.05)",
    "with torch.no_grad():\n    {net}(torch.randn(4, 4))",
    "with torch.no_grad():\n    norm({net}(probe.expand(4, 4) * batch))",
    "{opt}.step()",
    "{opt}.zero_grad()",
    "print(step)",
    "print(state_size({opt}))",
    "{opt}.state.clear()",
    "list({net}.parameters())[-1].requires_grad_(step > 1)",
    "next({net}.parameters()).register_hook(lambda g: g * 0.9)",
]
HOOKS = [
    "{net}.register_forward_hook(lambda m, i, o: log.append(o.sum().item()))",
    "{net}.register_forward_pre_hook(lambda m, i: (i[0] + 0.1 * torch.randn(4),))",
    "{net}.register_full_backward_hook(lambda m, i, o: log.append(o[0].sum().item()))",
    "{net}.register_full_backward_pre_hook(lambda m, o: log.append(o[0].sum().item()))",
    "next({net}.parameters()).register_hook(lambda g: log.append(g.sum().item()))",
    "next({net}.parameters()).register_hook(lambda g: g + 0.1 * torch.randn_like(g))",
    "next({net}.parameters()).register_post_accumulate_grad_hook(lambda p: log.append(1))",
    "{opt}.register_step_post_hook(lambda *_: log.append(weight_size(net_a)))",
    "{opt}.register_step_pre_hook(lambda *_: log.append(gradient_size(net_a)))",
]
TENSOR_HOOKS = [
    "{a}.register_hook(lambda g: g * 0.5)",
    "{a}.register_hook(lambda g: log.append(g.sum().item()))",
    "{a}.register_hook(lambda g, t={a}.detach(): g * t)",
]

PARAMETER_WRITES = ["{a} -= 0.02", "{a}.mul_(0.9)", "{a}[0] = 0.3", "{a}.clamp_(-0.3, 0.3)"]
LEAF_UPDATES = [
    "for p in net_a.parameters():\n    if p.grad is not None:\n        p -= 0.05 * p.grad",
    "for p, q in zip(spare.parameters(), net_a.parameters()):\n    p.copy_(0.6 * p + 0.4 * q)",
    'for p in opt_a.param_groups[0]["params"]:\n    p *= 0.9',
    "for p in net_a.parameters():\n    p += 0.01 * torch.randn_like(p)",
]
OVERWRITES = [
    "blend(net_a, spare)",
    "net_a.load_state_dict(spare.state_dict())",
    "with torch.no_grad():\n    for p in net_a.parameters():\n        p.mul_(0.9)",
    "x.normal_()",
    "x.copy_(torch.randn(4, 4))",
]
