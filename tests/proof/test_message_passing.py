"""PyG copies the rows that `message` gets, so a write to them concerns no caller."""

from proving import assert_doubted, assert_proved, each_case

LAYER = """# alone
from torch_geometric.nn import MessagePassing
class Weighted(MessagePassing):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)
    def forward(self, x, edges):
        return self.propagate(edges, x=self.fc(x), w=self.fc(x))
    def message(self, x_j):
        score = (x_j * x_j).sum()
        - x_j *= 2
        + x_j = x_j * 2
        return x_j * score
{method}
layer = Weighted()
{before}
layer(torch.randn(4, 4), torch.tensor([[0], [1]])).sum().backward()
"""


def test_gathered_rows_have_no_other_holder():
    assert_proved(LAYER.format(method="", before=""))


@each_case(
    {
        "an argument that is passed as it is": LAYER.format(method="", before="").replace(
            "x_j", "w"
        ),
        "a later method asks for the same rows": LAYER.format(
            method="    def update(self, out, x_j):\n        return out + x_j.sum()", before=""
        ),
        "a hook sees them": LAYER.format(
            method="", before="layer.register_message_forward_hook(unseen.log)"
        ),
    }
)
def test_doubted(text):
    assert_doubted(text, "caller outside the project")
