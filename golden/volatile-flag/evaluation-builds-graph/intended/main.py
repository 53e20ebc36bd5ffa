import torch
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset


def evaluate(model, loader):
    model.eval()
    total = 0.0
    for data, target in loader:
        with torch.no_grad():
            data, target = Variable(data), Variable(target)
            output = model(data)
            total += nn.functional.cross_entropy(output, target, reduction="sum").item()
    return total / len(loader.dataset), output


if __name__ == "__main__":
    dataset = TensorDataset(torch.randn(16, 5), torch.randint(3, (16,)))
    net = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 3))
    mean_loss, last = evaluate(net, DataLoader(dataset, batch_size=4))
    print(mean_loss, float(last.requires_grad))
