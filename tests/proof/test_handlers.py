"""A fix is not exact if a handler may have hidden the error that it removes."""

from proving import assert_doubted, assert_proved, each_case

PROVED = {
    "a handler for running out of memory": """
        h = net(x).exp()
        - h *= 2
        + h = h * 2
        try:
            h.sum().backward()
        except RuntimeError as error:
            if "out of memory" in str(error):
                pass
            else:
                raise
        """,
    "a handler of other errors": """
        h = net(x).exp()
        - h *= 2
        + h = h * 2
        try:
            h.sum().backward()
        except (KeyError, OSError):
            pass
        """,
}

DOUBTED = {
    "a handler that seldom gives up": (
        "may catch this error",
        """
        h = net(x).exp()
        - h *= 2
        + h = h * 2
        try:
            h.sum().backward()
        except RuntimeError as error:
            if "CUDA" in str(error):
                pass
            else:
                raise
        """,
    ),
    "a handler of errors with no known name": (
        "may catch this error",
        """
        h = net(x).exp()
        - h *= 2
        + h = h * 2
        try:
            h.sum().backward()
        except unseen.SOME:
            pass
        """,
    ),
    "a handler that would hide the next error": (
        "another error",
        """
        h = net(x).exp()
        - h *= 2
        + h = h * 2
        h.sum().backward()
        g = head(x).exp()
        g += 1
        try:
            g.sum().backward()
        except RuntimeError:
            pass
        """,
    ),
    "a manager that hides the error": (
        "may catch this error",
        """
        import contextlib
        @contextlib.contextmanager
        def quiet():
            try:
                yield
            except RuntimeError:
                pass
        h = net(x).exp()
        - h *= 2
        + h = h * 2
        with quiet():
            h.sum().backward()
        """,
    ),
    "the second of two managers": (
        "may catch this error",
        """
        from contextlib import suppress
        a, b = suppress(KeyError), suppress(RuntimeError)
        h = net(x).exp()
        - h *= 2
        + h = h * 2
        with a, b:
            h.sum().backward()
        """,
    ),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(DOUBTED)
def test_doubted(cause, text):
    assert_doubted(text, cause)
