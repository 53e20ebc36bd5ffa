import torch
from torch import nn


class Graph(nn.Module):
    def __init__(self, adjacency):
        super().__init__()
        self.adjacency, self.table = adjacency, nn.Embedding(4, 3)
        self.cache = None

    def forward(self, nodes):
        if self.cache is None:
            self.cache = torch.sparse.mm(self.adjacency, self.table.weight)
        return self.cache[nodes].pow(2).mean() + 0.01 * self.table(nodes).pow(2).mean()


model = Graph(torch.rand(4, 4).to_sparse())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(2):
    model.cache = None
    for nodes in torch.randperm(4).split(2):
        loss = model(nodes)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(round(loss.item(), 4))
