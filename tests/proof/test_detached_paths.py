"""A path may be detached only if its gradient is unused in every iteration, however late."""

from proving import assert_doubted, assert_proved, assert_refuted, each_case

PROVED = {
    "a dead path": """
        for step in range(100):
            z = net(x).tanh()
            opt.zero_grad()
            z.sum().backward()
            opt.step()
            head_opt.zero_grad()
            - head(z).sum().backward()
            + head(z.detach()).sum().backward()
            head_opt.step()
            pass
        """,
    "a dead path that is frozen at times": """
        for step in range(100):
            z = net(x).tanh()
            opt.zero_grad()
            z.sum().backward()
            opt.step()
            head_opt.zero_grad()
            - head(z).sum().backward()
            + head(z.detach()).sum().backward()
            head_opt.step()
            net.bias.requires_grad = unseen.warm()
        """,
    "a backward that only computes": """
        class Reverse(torch.autograd.Function):
            @staticmethod
            def forward(ctx, v):
                return v * 1
            @staticmethod
            def backward(ctx, gradient):
                return -gradient

        for step in range(100):
            z = Reverse.apply(net(x)).tanh()
            opt.zero_grad()
            z.sum().backward()
            opt.step()
            head_opt.zero_grad()
            - head(z).sum().backward()
            + head(z.detach()).sum().backward()
            head_opt.step()
            pass
        """,
}

DOUBTED = {
    "a table of optimizers": (
        "each.step()",
        """
        stages = [[head_opt], [head_opt, opt]]

        for step in range(2):
            z = net(x).tanh()
            opt.zero_grad()
            z.sum().backward()
            opt.step()
            head_opt.zero_grad()
            - head(z).sum().backward()
            + head(z.detach()).sum().backward()
            head_opt.step()
            for each in stages[step // 50]: each.step()
        """,
    ),
    "a backward that draws": (
        "randn_like",
        """
        class Reverse(torch.autograd.Function):
            @staticmethod
            def forward(ctx, v):
                return v * 1
            @staticmethod
            def backward(ctx, gradient):
                return gradient + torch.randn_like(gradient)

        for step in range(100):
            z = Reverse.apply(net(x)).tanh()
            opt.zero_grad()
            z.sum().backward()
            opt.step()
            head_opt.zero_grad()
            - head(z).sum().backward()
            + head(z.detach()).sum().backward()
            head_opt.step()
            pass
        """,
    ),
    "a zeroing that stops": (
        "opt.step()",
        """
        for step in range(100):
            z = net(x).tanh()
            for _ in range(max(0, 9 - step)): opt.zero_grad()
            z.sum().backward()
            opt.step()
            head_opt.zero_grad()
            - head(z).sum().backward()
            + head(z.detach()).sum().backward()
            head_opt.step()
            pass
        """,
    ),
}


@each_case(PROVED)
def test_proved(text):
    assert_proved(text)


@each_case(DOUBTED)
def test_doubted(cause, text):
    assert_doubted(text, cause)


def test_a_part_that_a_counter_brings_in_refutes():
    assert_refuted(
        """
        class Trunk(nn.Module):
            def __init__(self):
                super().__init__()
                self.calls, self.stem, self.late = 0, net, head
            def forward(self, v):
                self.calls += 1
                if self.calls > 50:
                    v = self.late(v)
                return self.stem(v)
        trunk = Trunk()

        for step in range(100):
            z = trunk(x).tanh()
            opt.zero_grad()
            z.sum().backward()
            opt.step()
            head_opt.zero_grad()
            - head(z).sum().backward()
            + head(z.detach()).sum().backward()
            head_opt.step()
            pass
        """
    )
