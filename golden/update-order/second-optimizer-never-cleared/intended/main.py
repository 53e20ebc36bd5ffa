import torch
from torch import nn


class Trainer:
    def __init__(self):
        self.encoder, self.decoder = nn.Linear(6, 3), nn.Linear(3, 6)
        self.enc_opt = torch.optim.SGD(self.encoder.parameters(), lr=0.1)
        self.dec_opt = torch.optim.SGD(self.decoder.parameters(), lr=0.1)

    def train_batch(self, x):
        self.enc_opt.zero_grad()
        self.dec_opt.zero_grad()
        loss = (self.decoder(self.encoder(x).tanh()) - x).pow(2).mean()
        loss.backward()
        self.enc_opt.step()
        self.dec_opt.step()
        return loss.item()

    def fit(self, batches):
        for index, batch in enumerate(batches):
            print(index, self.train_batch(batch))


Trainer().fit(torch.randn(5, 8, 6))
