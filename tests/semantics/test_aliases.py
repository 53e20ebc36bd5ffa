"""Which results share memory with their operand: the model against torch's storage pointers."""

import pytest
from snippets import execute, interpret

from autofix.domain.assumptions import Gap
from autofix.domain.storage import Sharing, sharing

pytestmark = pytest.mark.filterwarnings("ignore")

SETUP = """
import json
a = torch.rand(4, 4)
number, fraction, false = (json.loads(text) for text in ("1", "0.0", "false"))
"""

SAME = """
a.contiguous(); a.to("cpu"); a.cpu(); a.float(); a.to(torch.float32); a.type_as(x); +a
torch.as_tensor(a); torch.asarray(a); torch.atleast_2d(a); a.requires_grad_(); a.share_memory_()
a.view(16); a.view_as(x); a.reshape(2, 8); a.flatten(); a.ravel(); a.unflatten(1, (2, 2))
a.t(); a.T; a.mT; a.permute(1, 0); a.transpose(0, 1); a.movedim(0, 1); a.adjoint(); a.real
a.squeeze(); a.unsqueeze(0); a.expand(2, 4, 4); a.narrow(0, 1, 2); a.diagonal(); a.select(1, 0)
a.unfold(0, 2, 1); a.as_strided((2,), (1,)); torch.broadcast_to(a, (2, 4, 4)); a.conj()
a[0]; a[-1]; a[1:]; a[:, 0]; a[..., ::2]; a[None]; a[len(a) - 1]; a[x[0].argmax()]
a.chunk(2)[1]; a.split(2)[0]; a.unbind()[1]; a.tensor_split(2)[0]; [row for row in a][0]
a.detach(); a.data; torch.autograd.Variable(a); torch.detach(a); copy.copy(a)
a.add_(1); a.mul_(2).relu_(); F.relu(a, inplace=True); nn.ReLU(True)(a); torch.add(x, x, out=a)
F.dropout(a, 0.0); F.dropout(a, training=False); nn.Dropout().eval()(a); nn.Dropout(0)(a)
nn.AlphaDropout().eval()(a); nn.Identity()(a); nn.Sequential()(a); nn.Flatten()(a)
torch.from_numpy(a.numpy()); torch.from_numpy(a.detach().numpy())
torch.distributions.Normal(a, 1.0).mean; torch.utils.checkpoint.checkpoint(lambda v: v, a)
"""

DISTINCT = """
a.clone(); torch.clone(a); a + 0; a * 1; -a; a.relu(); abs(a); a.sum(); a @ x; net(a); sum([a])
a.double(); a.long(); a.to(torch.float16); a.to(torch.float32, copy=True); copy.deepcopy(a)
torch.tensor(a); x.new_tensor(a); torch.zeros_like(a); torch.cat([a]); torch.stack([a])
a.repeat(1, 1); a.flip(0); a.roll(0); F.pad(a, (0, 0)); a[[0, 1]]; a[a > 0]; a.max(0)[0]
nn.ReLU()(a); F.relu(a, inplace=False); a.masked_fill(a > 2, 0); x.copy_(a)
"""

MAYBE_AND_SHARED = """
a[:, 0].reshape(-1, 1); a[:, :2].reshape(4, 2, 1); a.t().reshape(4, 4); a[:, :1].flatten()
a.t()[:1, :1].contiguous(); a.expand(1, 4, 4).contiguous(); a.chunk(2)[0].reshape(-1)
a[number]; a[torch.tensor(1)]; a[:, number]; torch.einsum("ij->ji", a); x.new(a)
F.dropout(a, fraction); nn.Dropout(fraction)(a); nn.AlphaDropout(fraction)(a)
nn.Parameter(a); torch.Tensor(a); torch.FloatTensor(a); torch.as_tensor(a.numpy())
max(a.requires_grad_()[0, 0], x.min()); torch.cartesian_prod(a[0])
"""

MAYBE_AND_COPIED = """
a.t().reshape(16); a.t().contiguous(); a[:, :2].flatten(); a[torch.tensor([0, 1])]; F.dropout(a)
"""

BEYOND_THE_MODEL = """
a.H; a.mH; a.view(torch.int32); a.to_dense(); a.resolve_conj(); a.sum_to_size(4, 4)
torch.unsafe_chunk(a, 2)[0]; torch.broadcast_tensors(x, a)[1]; torch.meshgrid(x[0], a[0])[1]
torch.atleast_1d(x, a)[1]; torch.from_dlpack(a); x.set_(a); nn.ReLU(not false)(a)
a.to(x.dtype); a.type(x.type()); a.to(x); nn.Buffer(a)
F.dropout(a, training=false); nn.Dropout().train(false)(a); F.relu(a, inplace=not false)
torch.nn.utils.rnn.PackedSequence(a, torch.tensor([4])).data; getattr(a, "t")()
torch.sort(x, out=(a, torch.zeros(4, 4).long()))[0]; a.detach().apply_(float)
"""

ONLY_RECORDED = {
    Gap.NUMPY_ALIAS: """
torch.from_numpy(a.numpy()[:2]); torch.from_numpy(a.numpy().T); torch.from_numpy(np.asarray(a))
torch.asarray(a.numpy()); torch.as_tensor(np.asarray(a)); torch.Tensor(a.numpy())
""",
    Gap.PICKED_MEMBER: """
[x, a][number]; {0: x, 1: a}[number]; sorted([x.max() + 9, a[0, 0]])[0]; max(a[0, 0], x.min())
""",
}
"""The model loses track of these, and says so of the storage."""


def rows(table):
    return [each.strip() for line in table.splitlines() for each in line.split(";") if each]


def in_model(code):
    ran = interpret(SETUP + code)
    return sharing(ran["a"].storage, ran["b"].storage)


def in_torch(code):
    variables = execute(SETUP + code)
    return len({variables[name].untyped_storage().data_ptr() for name in "ab"}) == 1


@pytest.mark.parametrize(
    ("expression", "answer", "is_shared"),
    [
        *((each, Sharing.SAME, True) for each in rows(SAME)),
        *((each, Sharing.DISTINCT, False) for each in rows(DISTINCT)),
        *((each, Sharing.MAYBE, True) for each in rows(MAYBE_AND_SHARED)),
        *((each, Sharing.MAYBE, False) for each in rows(MAYBE_AND_COPIED)),
    ],
)
def test_the_model_answers_as_torch_does_or_says_maybe(expression, answer, is_shared):
    code = f"b = {expression}"
    assert (in_model(code), in_torch(code)) == (answer, is_shared)


@pytest.mark.parametrize("expression", rows(BEYOND_THE_MODEL))
def test_what_torch_shares_is_never_called_distinct(expression):
    code = f"b = {expression}"
    assert in_torch(code)
    assert in_model(code) is not Sharing.DISTINCT


@pytest.mark.parametrize(
    ("gap", "expression"),
    [(gap, each) for gap, table in ONLY_RECORDED.items() for each in rows(table)],
)
def test_an_alias_that_is_not_followed_leaves_a_gap_on_the_storage(gap, expression):
    code = f"b = {expression}"
    assert in_torch(code)
    ran = interpret(SETUP + code)
    assert any(ran["a"].storage in each.storages for each in ran.assumed(gap))


STATEMENTS = {
    "assigning to .data": "b = torch.zeros(4, 4)\nb.data = a",
    "two tensors on one array": "v = np.ones(3)\na, b = torch.from_numpy(v), torch.from_numpy(v)",
    "a state dict": "a, b = net.weight, net.state_dict()['weight']",
    "a buffer": "net.register_buffer('kept', a)\nb = net.kept",
    "two reads of .grad": "net(x).sum().backward()\na, b = net.bias.grad, net.bias.grad",
    "a cast with nothing to do": "a = a.long()\nb = a.to(torch.int64)",
    "a cast of an array's tensor": "a = torch.from_numpy(np.ones(3))\nb = a.double()",
    "a copy of a maybe": "b = a[:, 0].reshape(-1, 1)[number].t().reshape(1)",
    "a hook that swaps the result": "net.register_forward_hook(lambda m, i, o: i[0])\nb = net(a)",
    "a custom function that returns its input": """
class Same(torch.autograd.Function):
    @staticmethod
    def forward(ctx, v):
        return v
b = Same.apply(a.requires_grad_())
""",
}


@pytest.mark.parametrize("code", STATEMENTS.values(), ids=STATEMENTS)
def test_nor_is_what_statements_come_to_share(code):
    assert in_torch(code)
    assert in_model(code) is not Sharing.DISTINCT


@pytest.mark.parametrize(
    "expression", ["einops.rearrange(a, 'i j -> j i')", "unseen.f(a)", "unseen.f(a)[0].part"]
)
def test_code_out_of_sight_may_hand_back_its_argument(expression):
    assert in_model(f"import einops, unseen\nb = {expression}") is Sharing.MAYBE
