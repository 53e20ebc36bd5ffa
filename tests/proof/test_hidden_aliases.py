"""A result that only seldom shares its input's memory still counts as an alias in a proof."""

from proving import assert_doubted, each_case

DOUBTED = {
    "a dropout that may do nothing": (
        "`b`",
        """
        h = net(x)
        b = h
        h = nn.AlphaDropout(unseen.p)(b)
        y = h.pow(2)
        - h *= 2
        + h = h * 2
        y.sum().backward()
        try:
            pass
        except OSError:
            print(b)
        """,
    ),
    "a cached result": (
        "functools.cache",
        """
        import functools
        @functools.cache
        def table(n):
            return torch.ones(n)
        h = table(4)
        y = net(x) * h
        - h *= 2
        + h = h * 2
        y.sum().backward()
        """,
    ),
    "a copy that turns into a view": (
        "h.contiguous()",
        """
        h = net(x).exp()[:, ::2]
        + h = h.clone()
        b = h.contiguous()
        h *= 2
        h.sum().backward()
        try:
            pass
        except OSError:
            print(b)
        """,
    ),
    "a second name that a loss reads": (
        "`w`",
        """
        def penalty(w):
            - w.fill_diagonal_(0)
            + with torch.no_grad():
            +     w.fill_diagonal_(0)
            return w.abs().sum()
        penalty(net.weight).backward()
        """,
    ),
    "a stack of no layers": (
        "`b`",
        """
        h = net(x)
        b = h
        h = nn.Sequential(*[nn.Linear(4, 4) for _ in range(unseen.n)])(b)
        y = h.pow(2)
        - h *= 2
        + h = h * 2
        y.sum().backward()
        try:
            pass
        except OSError:
            print(b)
        """,
    ),
    "a layer that is removed": (
        "`b`",
        """
        h = net(x)
        b, stack = h, nn.Sequential(head)
        h = stack(b)
        y = h.pow(2)
        - h *= 2
        + h = h * 2
        y.sum().backward()
        try:
            pass
        except OSError:
            del stack[0]; print(b)
        """,
    ),
    "the second of several results": (
        "`b`",
        """
        h = net(x)
        a, b = torch.atleast_2d(x, h)
        y = h.pow(2)
        - h *= 2
        + h = h * 2
        y.sum().backward()
        try:
            pass
        except OSError:
            print(b)
        """,
    ),
    "the start of a sum": (
        "`b`",
        """
        h = net(x)
        b = sum([], h)
        y = h.pow(2)
        - h *= 2
        + h = h * 2
        y.sum().backward()
        try:
            pass
        except OSError:
            print(b)
        """,
    ),
    "an alias by keyword": (
        "`b`",
        """
        h = net(x)
        b = torch.as_tensor(data=h)
        y = h.pow(2)
        - h *= 2
        + h = h * 2
        y.sum().backward()
        try:
            pass
        except OSError:
            print(b)
        """,
    ),
}


@each_case(DOUBTED)
def test_doubted(cause, text):
    assert_doubted(text, cause)
