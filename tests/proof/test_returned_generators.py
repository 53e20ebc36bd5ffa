"""A function that only returns a generator over its `*args` is read as if it had a `yield`."""

from proving import each_case, trial_of

from autofix.proof.arguments import first_doubt

WRITE = """\
def place(*given):
    return ({} for each in given)
h = net(x).exp()
{}
- h += 1
+ h = h + 1
h.sum().backward()
{}
"""

HELD = {
    "a member is the tensor itself": WRITE.format("each.cpu()", "[k] = place(h)", "print(k)"),
    "the generator gives it later": WRITE.format("each", "k = place(h)", "print(next(k))"),
    "the generator reads it later": WRITE.format("each.sum()", "k = place(h)", "print(next(k))"),
    "the generator copies it later": WRITE.format("each * 2", "k = place(h)", "print(list(k))"),
}


@each_case(HELD)
def test_the_generator_holds_the_tensor(text):
    assert "`k` may hold the same tensor" in first_doubt(trial_of(text).subject).text
