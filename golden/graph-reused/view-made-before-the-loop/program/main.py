import torch

angle = torch.tensor(0.1, requires_grad=True)
points, goal = torch.rand(2, 9, 2)
optimizer = torch.optim.SGD([angle], lr=0.1)
rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()]).view(2, 2)
for _ in range(3):
    optimizer.zero_grad()
    loss = (points @ rotation.T - goal).pow(2).mean()
    loss.backward()
    optimizer.step()
