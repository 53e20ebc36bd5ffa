"""A small classifier with two bugs: one crashes, and one does not. docs/guide.md mends both."""

import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(8, 16)
        self.mix = nn.Linear(16, 16)
        self.head = nn.Linear(16, 3)

    def forward(self, x):
        features = self.embed(x)
        hidden = torch.relu(self.mix(features))
        hidden += features
        return self.head(hidden)


torch.manual_seed(0)
model = Classifier()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
model.head = nn.Linear(16, 5)  # This data set has five classes.

for step in range(20):
    x = torch.randn(64, 8)
    loss = nn.functional.cross_entropy(model(x), x[:, :5].argmax(dim=1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.1f}")
