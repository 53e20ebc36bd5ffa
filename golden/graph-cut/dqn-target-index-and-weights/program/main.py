import torch
from torch import nn

online, target = nn.Linear(4, 3), nn.Linear(4, 3)
target.load_state_dict(online.state_dict())
optimizer = torch.optim.Adam(online.parameters(), lr=0.01)

for step in range(5):
    obs, next_obs = torch.randn(8, 4), torch.randn(8, 4)
    action, reward = torch.randint(3, (8, 1)), torch.randn(8, 1)
    best = online(next_obs).argmax(dim=1, keepdim=True)
    with torch.no_grad():
        backup = reward + 0.9 * target(next_obs).gather(1, best)
    error = online(obs).gather(1, action) - backup
    priority = error.detach().abs().sqrt()
    inlier = (error.abs() < 3).float()
    scale = 1 + error.abs().mean().item()
    loss = (priority * inlier * error.pow(2)).mean() / scale
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
