"""A proof holds for every layer or tensor that the program may later put in an attribute."""

from proving import assert_doubted, assert_proved, each_case

PROVED = {
    "a layer that stays": """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act, self.gain = nn.Tanh(), torch.ones(4)
            def forward(self, v):
                h = self.act(v)
                - h *= 2
                + h = h * 2
                return h
        block = Block()
        block(net(x)).sum().backward()
        """,
    "an attribute of a known dtype": """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act, self.gain = nn.Tanh(), torch.ones(4)
            def forward(self, v):
                h = v.relu()
                - h += self.gain
                + h = h + self.gain
                return h
        block = Block()
        block(net(x)).sum().backward()
        """,
    "an attribute that stays a tensor": """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act, self.gain = nn.Tanh(), torch.ones(4)
            def forward(self, v):
                - h = v * self.gain
                + h = v * self.gain.clone()
                self.gain += 1
                return h
        block = Block()
        block(net(x)).sum().backward()
        try:
            pass
        except OSError:
            block.gain = torch.ones(4)
        """,
    "options that are copied by name": """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act, self.gain = nn.Tanh(), torch.ones(4)
            def forward(self, v):
                h = self.act(v)
                - h *= 2
                + h = h * 2
                return h
        block = Block()
        block(net(x)).sum().backward()
        try:
            pass
        except OSError:
            setattr(block, unseen.name, 0.1)
        """,
    "a computed name with another beginning": """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act, self.gain = nn.Tanh(), torch.ones(4)
            def forward(self, v):
                h = self.act(v)
                - h *= 2
                + h = h * 2
                return h
        block = Block()
        block(net(x)).sum().backward()
        try:
            pass
        except OSError:
            setattr(block, f'tap{unseen.n}', nn.Identity())
        """,
    "a hook that ignores its tensors": """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act, self.gain = nn.Tanh(), torch.ones(4)
            def forward(self, v):
                h = self.act(v)
                - h *= 2
                + h = h * 2
                return h
        block = Block()
        block(net(x)).sum().backward()
        class Norm:
            def __call__(self, module, inputs):
                module.refresh()
        def wrap(layer):
            norm = Norm()
            layer.register_forward_pre_hook(norm)
        """,
}

DOUBTED = {
    "a layer that is replaced": (
        "self.act",
        """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act, self.gain = nn.Tanh(), torch.ones(4)
            def forward(self, v):
                h = self.act(v)
                - h *= 2
                + h = h * 2
                return h
        block = Block()
        block(net(x)).sum().backward()
        try:
            pass
        except OSError:
            block.act = unseen.Tap()
        """,
    ),
    "a layer that is replaced by name": (
        "self.act",
        """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act, self.gain = nn.Tanh(), torch.ones(4)
            def forward(self, v):
                h = self.act(v)
                - h *= 2
                + h = h * 2
                return h
        block = Block()
        block(net(x)).sum().backward()
        try:
            pass
        except OSError:
            setattr(block, 'act', unseen.Tap())
        """,
    ),
    "a layer that is replaced by a computed name": (
        "kept.append",
        """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act, self.gain = nn.Tanh(), torch.ones(4)
            def forward(self, v):
                h = self.act(v)
                - h *= 2
                + h = h * 2
                return h
        block = Block()
        block(net(x)).sum().backward()
        class Tap(nn.Module):
            def forward(self, v):
                kept.append(v)
                return v
        kept = []
        try:
            pass
        except OSError:
            setattr(block, unseen.name, Tap())
        """,
    ),
    "a table of layers": (
        "may give the overwritten tensor",
        """
        acts = [nn.Tanh(), unseen.Tap()]
        step = 0
        h = acts[step // 6](net(x))
        - h *= 2
        + h = h * 2
        h.sum().backward()
        """,
    ),
    "an operand that is replaced": (
        "from_numpy",
        """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act, self.gain = nn.Tanh(), torch.ones(4)
            def forward(self, v):
                h = v.relu()
                - h += self.gain
                + h = h + self.gain
                return h
        block = Block()
        block(net(x)).sum().backward()
        try:
            pass
        except OSError:
            block.gain = torch.from_numpy(unseen.prior)
        """,
    ),
    "a dtype that is not recognised": (
        "dtype",
        """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act, self.gain = nn.Tanh(), torch.ones(4, dtype=unseen.kind)
            def forward(self, v):
                h = v.relu()
                - h += self.gain
                + h = h + self.gain
                return h
        block = Block()
        block(net(x)).sum().backward()
        """,
    ),
    "an attribute that becomes a number": (
        "needs a tensor",
        """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.act, self.gain = nn.Tanh(), torch.ones(4)
            def forward(self, v):
                - h = v * self.gain
                + h = v * self.gain.clone()
                self.gain += 1
                return h
        block = Block()
        block(net(x)).sum().backward()
        try:
            pass
        except OSError:
            block.gain = unseen.x
        """,
    ),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(DOUBTED)
def test_doubted(cause, text):
    assert_doubted(text, cause)
