"""A function that only returns a generator over its `*args` is read as if it had a `yield`."""

from proving import each_case, trial_of

from autofix.proof.arguments import first_doubt

WRITE = """\
def place(*given):
    return ({member} for each in given)
h = net(x).exp()
{before}
- h += 1
+ h = h + 1
h.sum().backward()
{after}
"""

HELD = {
    "a member is the tensor itself": WRITE.format(
        member="each.cpu()", before="[k] = place(h)", after="print(k)"
    ),
    "the generator gives it later": WRITE.format(
        member="each", before="k = place(h)", after="print(next(k))"
    ),
    "the generator reads it later": WRITE.format(
        member="each.sum()", before="k = place(h)", after="print(next(k))"
    ),
    "the generator copies it later": WRITE.format(
        member="each * 2", before="k = place(h)", after="print(list(k))"
    ),
}


@each_case(HELD)
def test_the_generator_holds_the_tensor(text):
    assert "`k` may be the overwritten tensor" in first_doubt(trial_of(text).subject).text
