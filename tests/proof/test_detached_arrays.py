"""`.detach().numpy()` is exact only if no loss depends on the array, and nothing writes to it."""

from proving import assert_doubted, assert_proved, each_case

PROVED = {
    "an array that is printed": """
        h = net(x)
        - a = h.numpy()
        + a = h.detach().numpy()
        print(a)
        h.sum().backward()
        """,
    "an array that a simulator is given": """
        h = net(x)
        - a = h.numpy()
        + a = h.detach().numpy()
        _, reward, _, _ = unseen.env.step(a.copy())
        (head(x) * reward).sum().backward()
        """,
}

DOUBTED = {
    "an array that a loss depends on": (
        "loss",
        """
        h = net(x)
        - a = h.numpy()
        + a = h.detach().numpy()
        (h * torch.tensor(a * 2)).sum().backward()
        """,
    ),
    "a loss depends on x.new_tensor(a)": (
        "loss",
        """
        h = net(x)
        - a = h.numpy()
        + a = h.detach().numpy()
        (h * x.new_tensor(a)).sum().backward()
        """,
    ),
    "a loss depends on pow(a.mean(), 2)": (
        "loss",
        """
        h = net(x)
        - a = h.numpy()
        + a = h.detach().numpy()
        (h * pow(a.mean(), 2)).sum().backward()
        """,
    ),
    "a loss depends on unseen.score(of=a)": (
        "loss",
        """
        h = net(x)
        - a = h.numpy()
        + a = h.detach().numpy()
        (h * unseen.score(of=a)).sum().backward()
        """,
    ),
    "a loss depends on max(*a)": (
        "loss",
        """
        h = net(x)
        - a = h.numpy()
        + a = h.detach().numpy()
        (h * max(*a)).sum().backward()
        """,
    ),
    "a loss depends on each member of an array": (
        "loss",
        """
        h = net(x)
        - a = h.numpy()
        + a = h.detach().numpy()
        for v in a.tolist():
            (h * v).sum().backward()
        """,
    ),
    "an array that numpy.median(a, overwrite_input=True) may write": (
        "numpy.median(a, overwrite_input=True)",
        """
        import numpy, scipy.linalg
        h = net(x)
        - a = h.numpy()
        + a = h.detach().numpy()
        numpy.median(a, overwrite_input=True)
        h.pow(2).sum().backward()
        """,
    ),
    "an array that numpy.median(a, 0, None, True) may write": (
        "numpy.median(a, 0, None, True)",
        """
        import numpy, scipy.linalg
        h = net(x)
        - a = h.numpy()
        + a = h.detach().numpy()
        numpy.median(a, 0, None, True)
        h.pow(2).sum().backward()
        """,
    ),
    "an array that scipy.linalg.inv(a, overwrite_a=True) may write": (
        "scipy.linalg.inv(a, overwrite_a=True)",
        """
        import numpy, scipy.linalg
        h = net(x)
        - a = h.numpy()
        + a = h.detach().numpy()
        scipy.linalg.inv(a, overwrite_a=True)
        h.pow(2).sum().backward()
        """,
    ),
    "an array that is written": (
        "a[0]",
        """
        h = net(x)
        - a = h.numpy()
        + a = h.detach().numpy()
        a[0] = 0
        h.pow(2).sum().backward()
        """,
    ),
    "an array that is returned": (
        "return",
        """
        def snapshot(w):
            - return w.numpy()
            + return w.detach().numpy()
        first = snapshot(net.weight)
        net(x).sum().backward()
        opt.step()
        """,
    ),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(DOUBTED)
def test_doubted(cause, text):
    assert_doubted(text, cause)
