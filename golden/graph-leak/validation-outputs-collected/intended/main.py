import torch
from torch import nn


class Experiment:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 3))
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=0.01)

    def train(self, batches, labels):
        self.model.train()
        for x, y in zip(batches, labels):
            self.optimizer.zero_grad()
            nn.functional.cross_entropy(self.model(x), y).backward()
            self.optimizer.step()

    @torch.no_grad()
    def predict(self, batches):
        self.model.eval()
        outputs = []
        for x in batches:
            outputs.append(self.model(x))
        return torch.cat(outputs)


experiment = Experiment()
experiment.train(torch.randn(3, 4, 5), torch.randint(3, (3, 4)))
logits = experiment.predict(torch.randn(4, 4, 5))
print(logits.softmax(1).max(1).values.mean().item(), float(logits.requires_grad))
