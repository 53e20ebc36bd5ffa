import torch
from torch import nn


class Trainer:
    def __init__(self):
        self.model = nn.Linear(4, 3)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1)
        self.latest, self.curve, self.correct = {}, [], 0

    def step(self, x, y):
        logits = self.model(x)
        loss = nn.functional.cross_entropy(logits, y)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.latest["loss"] = loss
        self.curve.append(loss.item())
        self.correct += (logits.argmax(1) == y).sum()


trainer = Trainer()
for _ in range(5):
    trainer.step(torch.randn(6, 4), torch.randint(3, (6,)))
print(trainer.curve, trainer.correct.item(), float(trainer.latest["loss"].requires_grad))
