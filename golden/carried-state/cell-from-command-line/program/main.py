import argparse

import torch
import torch.nn as nn

parser = argparse.ArgumentParser()
parser.add_argument("--cell", type=int, default=2)
options, _ = parser.parse_known_args([])


def make_cell(number):
    if number == 0:
        return nn.RNN(2, 3)
    if number == 1:
        return nn.GRU(2, 3)
    return nn.LSTM(2, 3)


cell = make_cell(options.cell)
opt = torch.optim.SGD(cell.parameters(), lr=0.1)
state = None
for step in range(3):
    out, state = cell(torch.randn(4, 1, 2), state)
    opt.zero_grad()
    out.pow(2).mean().backward()
    opt.step()
