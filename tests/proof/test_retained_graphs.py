"""`retain_graph=True` is exact only within one update, with no write between the passes."""

from proving import assert_doubted, assert_proved, assert_refuted, each_case

PROVED = {
    "a log between two passes": """
        loss = net(x).tanh().sum()
        - loss.backward()
        + loss.backward(retain_graph=True)
        print(loss.item())
        loss.backward()
        """,
}

DOUBTED = {
    "an unseen write between two passes": (
        "clip",
        """
        loss = net(x).tanh().sum()
        - loss.backward()
        + loss.backward(retain_graph=True)
        unseen.clip(net)
        loss.backward()
        """,
    ),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(DOUBTED)
def test_doubted(cause, text):
    assert_doubted(text, cause)


def test_a_graph_is_never_kept_from_one_update_to_the_next():
    assert_refuted(
        """
        target = net(x).tanh()
        for _ in range(3):
            - (head(x) * target).sum().backward()
            + (head(x) * target).sum().backward(retain_graph=True)
            head_opt.step()
        """
    )
