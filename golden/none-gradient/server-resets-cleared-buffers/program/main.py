import torch
from torch import nn


class Server:
    def __init__(self):
        self.model = nn.Linear(3, 1)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1)
        for p in self.model.parameters():
            p.grad = torch.zeros_like(p)

    def shard_gradients(self, x):
        loss = (self.model(x) - x.sum(1, keepdim=True)).pow(2).mean()
        return torch.autograd.grad(loss, list(self.model.parameters()))

    def aggregate(self, reports):
        for i, p in enumerate(self.model.parameters()):
            p.grad.data.zero_()
            for report in reports:
                p.grad.data.add_(report[i] / len(reports))
        self.optimizer.step()
        self.optimizer.zero_grad()


server = Server()
for shards in torch.randn(4, 2, 6, 3):
    server.aggregate([server.shard_gradients(x) for x in shards])
    print(server.model.weight.sum().item())
