"""A path that the program cannot take shows no bug, and its possible twin does."""

import pytest

from autofix.engine.fixpoint import Options, repair

HEAD = "import torch\nfrom torch import nn\n"


def rules(text):
    findings = repair({"a.py": HEAD + text}, ["a.py"], Options(seeks_fixes=False)).findings
    return [each.rule for each in findings]


CHUNKED = """\
class Chunked(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer
    def forward(self, x):
        out = None
        for start in range(0, x.shape[0], 2):
            part = self.layer(x[start : start + 2])
            if out is None:
                out = part.new_zeros(x.shape)
            if type(part) is tuple:
                for whole, each in zip(out, part):
                    whole[start : start + 2] = each
            else:
                out[start : start + 2] = part
        return out
"""


def test_what_was_a_tensor_is_no_tuple_in_the_next_round():
    assert rules(CHUNKED) == []
    assert rules(CHUNKED.replace("is tuple", "is torch.Tensor")) == ["view-write"]


SAMPLER = """\
class Sampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.decode = nn.Linear(2, 2)
    def training_step(self, series, mask):
        target = TARGET * mask
        for _ in range(2):
            code = torch.zeros(2, requires_grad=True)
            (self.decode(code) - target).pow(2).sum().backward()
        return self.decode(code.detach() - code.grad).sum()
"""


def test_the_argument_of_a_function_that_backpropagates_is_data():
    step = "Sampler().training_step(torch.ones(2), torch.ones(2))"
    clean, faulty = (SAMPLER.replace("TARGET", e) for e in ("series", "self.decode(series)"))
    assert rules(clean) == []
    exec(HEAD + clean + step, {})
    assert rules(faulty) == ["graph-reused"]
    with pytest.raises(RuntimeError, match="a second time"):
        exec(HEAD + faulty + step, {})


GATED = """\
class Gate(nn.Linear):
    def gated(self, series, **others):
        gate = self(series).sigmoid()
        gate *= 2
        return gate
Gate(2, 2).gated(KEYWORD=torch.ones(2)).sum().backward()
"""


def test_a_method_does_not_run_on_keywords_that_are_meant_for_another():
    assert rules(GATED.replace("KEYWORD", "series")) == ["augmented-assign"]
    assert rules(GATED.replace("KEYWORD", "tokens")) == []


KERNEL = """\
import kernels
class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx, points):
        out = torch.cuda.FloatTensor(2)
        kernels.gather(points, out)
        return out
    @staticmethod
    def backward(ctx, gradient):
        return gradient
h = nn.Linear(2, 2)(torch.ones(2)).sigmoid()
loss = Gather.apply(h).sum()
h += 1
loss.backward()
"""


def test_a_tensor_type_of_cuda_makes_a_tensor():
    assert rules(KERNEL) == ["augmented-assign"]
    assert rules(KERNEL.replace("h += 1", "h = h + 1")) == []
