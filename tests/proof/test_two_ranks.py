"""Two real ranks under gloo: no default fix lets their weights drift apart."""

import json
import os
import subprocess
import sys

import pytest
import torch

from autofix.cli.main import run

START = """\
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

torch.manual_seed(0)
actor = DDP(nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4)))
critic = DDP(nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)))
actor_opt = torch.optim.SGD(actor.parameters(), lr=0.1)
critic_opt = torch.optim.SGD(critic.parameters(), lr=0.1)
torch.manual_seed(torch.distributed.get_rank() + 1)
for _ in range(3):
    x = torch.randn(8, 4)
    actor_opt.zero_grad()
"""
WRITE = """\
    out = actor(x).sigmoid()
    out *= 2
    out.sum().backward()
    actor_opt.step()
"""
TWO_PASSES = """\
    out = actor(x)
    out[:, 0].pow(2).mean().backward({options})
    out[:, 1].abs().mean().backward()
    actor_opt.step()
"""
LOSSES = """\
    critic_loss = critic(x).pow(2).mean()
    actor_loss = -critic(actor(x)).mean()
"""
CRITIC = "    critic_opt.zero_grad()\n    critic_loss.backward()\n    critic_opt.step()\n"
ACTOR = "    actor_loss.backward()\n    actor_opt.step()\n"

BUGS = {
    "write": WRITE,
    "two_passes": TWO_PASSES.format(options=""),
    "early_step": LOSSES + CRITIC + ACTOR,
}
CURES_FOR_ONE_RANK = {
    "retained": TWO_PASSES.format(options="retain_graph=True"),
    "swapped": LOSSES + ACTOR + CRITIC,
}

RANK = """
import datetime, json, runpy, sys
import torch.distributed as dist

rank, store, *names = sys.argv[1:]
limit = datetime.timedelta(seconds=60)
dist.init_process_group("gloo", store, timeout=limit, rank=int(rank), world_size=2)
weights = {}
for name in names:
    left = runpy.run_path(f"{name}/main.py")
    weights[name] = [p.tolist() for net in ("actor", "critic") for p in left[net].parameters()]
print(json.dumps(weights))
dist.barrier()
dist.destroy_process_group()
"""


def train_on_two_ranks(folder, names):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", RANK, rank, (folder / "store").as_uri(), *names],
            cwd=folder,
            env={**os.environ, "GLOO_SOCKET_IFNAME": loopback},
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    try:
        printed = [rank.communicate(timeout=120)[0] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [rank.returncode for rank in ranks] == [0, 0]
    return [json.loads(each.splitlines()[-1]) for each in printed]


@pytest.mark.skipif(
    sys.platform == "win32" or not torch.distributed.is_available(), reason="needs gloo on loopback"
)
def test_default_fixes_keep_the_ranks_together(folder, monkeypatch):
    for name, update in (BUGS | CURES_FOR_ONE_RANK).items():
        (folder / name).mkdir()
        (folder / name / "pyproject.toml").touch()
        (folder / name / "main.py").write_text(START + update)

    fixed = []
    for name, update in BUGS.items():
        monkeypatch.chdir(folder / name)
        status = run(["."])
        is_changed = (folder / name / "main.py").read_text() != START + update
        assert (status, is_changed) in ((0, True), (1, False)), "neither fixed nor reported"
        fixed += [name] * is_changed
    assert "write" in fixed

    first, second = train_on_two_ranks(folder, [*fixed, *CURES_FOR_ONE_RANK])
    assert {name for name in first if first[name] != second[name]} == set(CURES_FOR_ONE_RANK)
