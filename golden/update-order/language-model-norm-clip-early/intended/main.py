import torch
from torch import nn


class CharModel(nn.Module):
    def __init__(self, vocab=9):
        super().__init__()
        self.embed = nn.Embedding(vocab, 4)
        self.rnn = nn.GRU(4, 6, batch_first=True)
        self.out = nn.Linear(6, vocab)

    def forward(self, tokens):
        return self.out(self.rnn(self.embed(tokens))[0])


model = CharModel()
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
for text in torch.randint(9, (4, 3, 6)):
    model.zero_grad()
    loss = nn.functional.cross_entropy(model(text[:, :-1]).transpose(1, 2), text[:, 1:])
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    print(loss.item())
