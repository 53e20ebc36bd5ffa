import torch
import torch.nn as nn

net = nn.Sequential(nn.Linear(4, 2), nn.Softmax(dim=1))
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(3):
    loss = -net(torch.randn(8, 4))[:, 0].log().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()

net.eval()
probs = net(torch.randn(5, 4)).cpu().numpy()
print(probs.mean(axis=0), net[0].weight.numpy().std())
