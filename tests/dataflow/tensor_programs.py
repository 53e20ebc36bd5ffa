"""Small random programs in which tensors are shared, stored, cast and written in many ways.

Every tensor is a dense 2 by 2 matrix, so that any expression fits wherever another does. Each
simple statement has a line of its own. In a template, `V` is a variable, `E` an expression, `L` a
layer and `H` a function of two tensors.
"""

import random
import re

VARIABLES = "abcd"
FRESH = [
    "torch.ones(2, 2)", "torch.eye(2)", "torch.randn(2, 2)", "torch.rand_like(V)", "E * 2", "E + E",
    "E - E", "-E", "E.clone()", "torch.tanh(E)", "F.relu(E)", "torch.zeros_like(V)", "E.abs()",
    "torch.stack([E, E])[0]", "torch.cat([E])", "torch.where(V > 0, E, E)", "V[[0, 1]]",
    "copy.deepcopy(V)", "sum([E, E])", "V.new_ones(2, 2)", "torch.maximum(E, E)",
]  # fmt: skip
VIEWS = [
    "E.t()", "E.T", "E[:]", "E[:, :]", "E[None][0]", "E.detach()", "E.data", "E.contiguous()",
    "E.reshape(2, 2)", "E.unsqueeze(0).squeeze(0)", "E.chunk(1)[0]", "E.expand(2, 2)", "+E",
    "E.float()", "E.to('cpu')", "E.cpu()", "E.type_as(V)", "torch.as_tensor(E)", "E.real",
    "torch.from_numpy(E.detach().numpy())", "F.dropout(E, 0.5, False)", "F.dropout(E, 0.0)",
    "torch.einsum('ij->ji', E)", "torch.broadcast_tensors(E, E)[1]", "copy.copy(E)", "E.conj()",
    "E.flatten().unflatten(0, (2, 2))", "torch.transpose(E, 0, 1)", "E.mul_(2)",
    "F.relu(E, inplace=True)", "F.dropout(E, 0.5)", "torch.add(E, 1, out=V.detach())",
]  # fmt: skip
INDIRECT = [
    "(E if FLAG else E)", "(E if not FLAG else E)", "[E, E][1]", "(E, E)[0]",
    "(E, E)[-1]", "{'k': E}['k']", "[e for e in (E, E)][0]", "next(iter([E]))", "(lambda e: e)(E)",
    "max([E, E], key=lambda e: 0)", "list(zip([E], [E]))[0][1]", "Box(E).item", "Box(E).get()",
]  # fmt: skip
CASTS = [
    "E.double()", "E.float()", "E.to(torch.float64)", "E.to(V.dtype)", "E.to(V)", "E.long()",
    "torch.ones(2, 2, dtype=torch.float64)", "torch.from_numpy(np.ones((2, 2)))", "(V > 0)",
    "torch.tensor(np.ones((2, 2)))", "torch.ones(2, 2, dtype=V.dtype)", "E.int()", "E / 2",
    "torch.ones(2, 2, dtype=float)", "E.type(torch.DoubleTensor)", "E.type_as(V)", "E * 0.5",
    "E * torch.tensor(np.float64(2))", "torch.ones(2, 2, dtype=torch.int32)",
]  # fmt: skip
HALF_CASTS = ["E.half()", "E.bfloat16()", "E.to(torch.float16)"]
LAYERS = [
    "nn.Identity()", "nn.Dropout(0.5)", "nn.Dropout(0.0)", "nn.Dropout(0.5).eval()", "nn.ReLU()",
    "nn.Linear(2, 2)", "nn.Tanh()", "nn.Flatten()", "nn.BatchNorm1d(2)", "nn.LayerNorm(2)",
    "nn.Sequential()", "nn.RReLU()",
]  # fmt: skip
WRITING_LAYERS = ["nn.LeakyReLU(0.5, inplace=True)", "nn.Hardtanh(-0.5, 0.5, inplace=True)"]
WRITES = ["V += 1", "V += 1", "V *= 3", "V += E", "V += V", "V = E.add_(1)"]
STATEMENTS = [
    "V = E", "V = E", "V = E", "V = E", "V = V", "V, V = E, E", "V = V = E", "V.mul_(2)",
    "V[0] = 5", "V.copy_(E)", "V.normal_()", "print(V)", "V, *_ = [E, E]", "V.data = E",
]  # fmt: skip
STORES = {
    "rows = [E, E]": (
        ["rows[0]", "rows[-1]", "rows[:1][0]", "list(rows)[1]", "(rows + [E])[0]"],
        [
            "rows.append(E)", "rows[0] = E", "rows[0] += 1", "rows[1] += 1", "rows += [E]",
            "rows.extend([E])", "rows.reverse()", "rows = rows[::-1]", "rows.insert(0, E)",
            "rows = [E] * 2", "V, V = rows[:2]", "print(rows)", "rows = [e for e in rows]",
        ],
    ),
    "table = {'p': E, 'q': E}": (
        ["table['p']", "table['q']", "table.get('p')", "list(table.values())[0]"],
        [
            "table['p'] = E", "table['q'] += 1", "table.update(p=E)", "table.update({'q': E})",
            "table = dict(table)", "table = {**table, 'p': E}", "print(table)",
        ],
    ),
    "pair = (E, E)": (["pair[0]", "pair[1]"], ["V, V = pair", "pair = pair[::-1]", "print(pair)"]),
    "box = Box(E)": (
        ["box.item", "box.get()", "box.shown", "getattr(box, 'item')"],
        [
            "box.item = E", "box.put(E)", "box.item += 1", "setattr(box, 'item', E)",
            "print(box.item)",
        ],
    ),
    "peek = lambda: V": (["peek()"], ["print(peek())"]),
    "held = lambda e=V: e": (["held()"], ["print(held())"]),
    "KEPT.append(E)": (["KEPT[-1]"], ["KEPT.append(E)"]),
}  # fmt: skip
BLOCKS = [
    "if FLAG:", "if not FLAG:", "if V.sum() > 0:", "for _ in range(2):", "for _ in range(2):",
    "for V in [E, E]:", "with torch.no_grad():", "try:",
]  # fmt: skip
PRELUDE = """
FLAG = len(str(1)) == 1
KEPT = []
class Box:
    def __init__(self, item):
        self.item = item
    def get(self):
        return self.item
    def put(self, item):
        self.item = item
    @property
    def shown(self):
        return self.item
"""


def generate(seed):
    return _Generator(random.Random(seed)).program()


def _indented(lines):
    return ["    " + each for each in lines]


class _Generator:
    def __init__(self, rng):
        self.rng = rng
        self.casts = rng.choice([[], [], [], CASTS, CASTS, CASTS + HALF_CASTS * 2])
        self.functions, self.layers, self.classes = [], [], []
        self.variables, self.reads, self.statements = [], [], []

    def program(self):
        rng, lines = self.rng, []
        for number in range(rng.randrange(3)):
            lines += [f"def f{number}(a, b):", *_indented(self.body("ab", 3, "return E"))]
            self.functions.append(f"f{number}")
        if rng.random() < 0.4:
            lines += self.module_class()
        for number in range(rng.randrange(3)):
            lines.append(f"layer{number} = {self.layer()}")
            self.layers.append(f"layer{number}")
            if rng.random() < 0.15:
                kept = rng.choice(["KEPT.append(o)", "KEPT.append(i[0])", "None"])
                lines.append(f"layer{number}.register_forward_hook(lambda m, i, o: {kept})")
        body = self.body("", 7, "print(V)")
        lines += body if rng.random() < 0.2 else ["def main():", *_indented(body), "main()"]
        return PRELUDE + "\n".join([*lines, "print(KEPT)", ""])

    def module_class(self):
        field = ["self.last"], ["self.last = E", "print(self.last)"]
        forward = self.body("a", 2, "return E", field)
        self.classes.append("Block()")
        return [
            "class Block(nn.Module):",
            "    def __init__(self):",
            "        super().__init__()",
            "        self.last = torch.ones(2, 2)",
            "    def forward(self, a):",
            *_indented(_indented(forward)),
        ]

    def layer(self):
        """A line has at most one layer with an `inplace` flag, so that a claim can name it."""
        rng = self.rng
        members = rng.choices(LAYERS + self.classes * 8, k=rng.choice([1, 1, 2, 3]))
        if rng.random() < 0.4:
            members[rng.randrange(len(members))] = rng.choice(WRITING_LAYERS)
        return members[0] if len(members) == 1 else f"nn.Sequential({', '.join(members)})"

    def body(self, parameters, length, last, field=((), ())):
        """A sparse body starts from separate tensors and shows one, which yields more claims."""
        rng, lines = self.rng, []
        is_sparse = rng.random() < 0.6
        self.variables, self.reads, self.statements = list(parameters), *map(list, field)
        for name in VARIABLES[
            len(parameters) : len(parameters) + rng.randint(2, 3) - bool(parameters)
        ]:
            is_new = not self.variables or (is_sparse and not self.casts)
            lines.append(f"{name} = {'torch.randn(2, 2)' if is_new else self.filled('E')}")
            self.variables.append(name)
        for store in rng.sample(list(STORES), rng.randrange(3 - bool(parameters))):
            lines.append(self.filled(store))
            self.reads += STORES[store][0]
            self.statements += STORES[store][1]
        for _ in range(rng.randint(1, 3 if is_sparse else length)):
            lines += self.statement(0)
        shown = [*self.variables, *self.reads]
        if is_sparse:
            writes = [each for each in self.statements if each.endswith("+= 1")] + WRITES
            last = last if parameters else f"print({rng.choice(shown)})"
            return [*lines, self.filled(rng.choice(writes)), self.filled(last)]
        lines += [self.filled(f"print({each})") for each in shown if rng.random() < 0.3]
        return [*lines, self.filled(last)]

    def statement(self, depth):
        rng = self.rng
        if depth > 1 or rng.random() > 0.2:
            kinds = [WRITES, STATEMENTS, self.statements or STATEMENTS]
            return [self.filled(rng.choice(rng.choice(kinds)))]
        head = self.filled(rng.choice(BLOCKS))
        inner = [line for _ in range(rng.randint(1, 3)) for line in self.statement(depth + 1)]
        if head.startswith("for") and rng.random() < 0.3:
            jump = ["if FLAG:", rng.choice(["    break", "    continue"])]
            inner = [*inner, *jump, *self.statement(2)]
        if head == "try:":
            inner += rng.choice([[], ["int('x')", *self.statement(2)]])
            tail = ["except ValueError:", *_indented(self.statement(2))]
            tail += rng.choice([[], ["finally:", *_indented(self.statement(2))]])
        else:
            has_else = head.startswith("if") and rng.random() < 0.5
            tail = ["else:", *_indented(self.statement(2))] if has_else else []
        return [head, *_indented(inner), *tail]

    def filled(self, template, depth=0):
        def part(match):
            names = {"V": self.variables, "L": self.layers, "H": self.functions}.get(match[0])
            return self.rng.choice(names) if names else self.expression(depth)

        return re.sub(r"\b[VELH]\b", part, template)

    def expression(self, depth):
        rng = self.rng
        if rng.random() < (0.2, 0.7, 1)[depth]:
            return rng.choice(self.variables)
        calls = ["L(E)"] * bool(self.layers) + [
            "H(E, E)",
            "H(b=E, a=E)",
            "H(*[E, E])",
            "H(*(E, E))",
        ] * bool(self.functions)
        kinds = [FRESH, FRESH, VIEWS, INDIRECT, self.reads, self.casts, self.casts, calls]
        kinds.append(calls[:1])
        text = self.filled(rng.choice(rng.choice([each for each in kinds if each])), depth + 1)
        return f"({text})" if re.search(r"^[-+]| [-+*/] ", text) else text


SAVING = [
    "E * V", "E / (V.abs() + 1)", "E @ E", "E.exp()", "E.sin()", "E ** 2", "2 ** E", "1 / E",
    "E.softmax(-1)", "E.max(1, keepdim=True)[0].repeat(1, 2)", "E.sort()[0]", "E.clamp(min=V)",
    "E * W", "E + W", "E.masked_fill(V > 0, 1)", "E.cumsum(0)", "F.linear(E, W)", "E.norm() + E",
    "F.layer_norm(E, (2,))", "torch.max(E, E)", "E.unbind(0)[0].expand(2, 2)",
    "torch.zeros(2, 2, requires_grad=True)", "torch.ones(2, 2).requires_grad_()", "abs(E)",
    "sum(e for e in (E,))",
]  # fmt: skip


def generate_training(seed):
    """As `generate`, with tensors that need gradients, and a module that has layers for fields."""
    text = _Trainer(random.Random(seed)).program()
    weight = "\nW = torch.ones(2, 2, requires_grad=True)"
    return weight + text.replace("= torch.randn(2, 2)", "= torch.randn(2, 2) + W")


class _Trainer(_Generator):
    def __init__(self, rng):
        super().__init__(rng)
        self.casts = []

    def module_class(self):
        fields = {f"self.part{number}": self.layer() for number in range(3)}
        self.layers = list(fields)
        forward = self.body("a", 4, "return E", (["self.last"], ["self.last = E", "V = L(V)"]))
        self.layers = []
        return [
            "class Block(nn.Module):",
            "    def __init__(self):",
            "        super().__init__()",
            "        self.last = torch.ones(2, 2)",
            *(f"        {field} = {layer}" for field, layer in fields.items()),
            "    def forward(self, a):",
            *_indented(_indented(forward)),
            "Block()(W.exp())",
        ]

    def expression(self, depth):
        if depth < 2 and self.rng.random() < 0.3:
            return f"({self.filled(self.rng.choice(SAVING), depth + 1)})"
        return super().expression(depth)
