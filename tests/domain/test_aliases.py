"""Which results share memory with their operand: the model against torch's storage pointers."""

import pytest
from snippets import execute, interpret

pytestmark = pytest.mark.filterwarnings("ignore")

SETUP = """
a = torch.rand(4, 4)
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

COPIED_FOR_THESE_ARGUMENTS = """
a.t().reshape(16); a.t().contiguous(); a[:, :2].flatten(); a[torch.tensor([0, 1])]; F.dropout(a)
"""


def rows(table):
    return [each.strip() for line in table.splitlines() for each in line.split(";") if each]


def in_model(code):
    ran = interpret(SETUP + code)
    return ran["a"].storage is ran["b"].storage


def in_torch(code):
    variables = execute(SETUP + code)
    return len({variables[name].untyped_storage().data_ptr() for name in "ab"}) == 1


@pytest.mark.parametrize(
    ("expression", "is_shared"),
    [
        *((each, True) for each in rows(SAME)),
        *((each, False) for each in rows(DISTINCT + COPIED_FOR_THESE_ARGUMENTS)),
    ],
)
def test_the_model_answers_as_torch_does(expression, is_shared):
    code = f"b = {expression}"
    assert (in_model(code), in_torch(code)) == (is_shared, is_shared)


STATEMENTS = {
    "a state dict": "a, b = net.weight, net.state_dict()['weight']",
    "a buffer": "net.register_buffer('kept', a)\nb = net.kept",
    "a cast with nothing to do": "a = a.long()\nb = a.to(torch.int64)",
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
def test_the_model_follows_what_statements_come_to_share(code):
    assert (in_model(code), in_torch(code)) == (True, True)
