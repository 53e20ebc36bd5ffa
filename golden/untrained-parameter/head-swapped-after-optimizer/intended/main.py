import torch
from torch import nn


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Linear(6, 8), nn.ReLU())
        self.fc = nn.Linear(8, 10)

    def forward(self, x):
        return self.fc(self.features(x))


class FineTuner:
    def __init__(self, model, classes):
        self.model = model
        self.model.fc = nn.Linear(model.fc.in_features, classes)
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=0.03)

    def fit(self, x, y, epochs=4):
        for epoch in range(epochs):
            loss = nn.functional.cross_entropy(self.model(x), y)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            print(epoch, loss.item())


FineTuner(Backbone(), classes=3).fit(torch.randn(9, 6), torch.randint(3, (9,)))
