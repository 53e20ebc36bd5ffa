"""`working_programs.py NAME...`: correct programs, which print all that a tracer might disturb."""

import copy
import os
import pickle
import sys
import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing
from torch import nn
from torch.utils.checkpoint import checkpoint


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Dropout(0.2), nn.Linear(8, 4))


def show(name, model, *more):
    state = {k: getattr(v, "to_local", lambda v=v: v)() for k, v in model.state_dict().items()}
    sums = {key: value.double().sum().item() for key, value in state.items()}
    attributes = sorted(each for each in vars(model) if "-" not in each)  # FSDP's hold a UUID
    facts = name, sums, attributes, *more
    os.write(1, f"\nresult {facts}\n".encode())


def train(name, model, forward=None):
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        (forward or model)(torch.randn(8, 4)).float().pow(2).mean().backward()
        optimizer.step()
    show(name, model, sorted(vars(optimizer)))
    return optimizer


def assigned_data():
    model = network()

    def forward(x):
        hidden = model[0](x)
        out = model[3](hidden)
        hidden.data = hidden.data.sign()
        return out

    train("assigned data", model, forward)


def pickling():
    model = network()
    optimizer = train("pickling", model)
    everything = model, optimizer, torch.load, torch.save, torch.compile, open, os.remove
    again = pickle.loads(pickle.dumps(copy.deepcopy(everything)))
    show("unpickled", again[0], sorted(vars(again[1])), again[2:] == everything[2:])


def compiled():
    train("compiled", torch.compile(network(), backend="eager"))


def conditional():
    model = network()
    train("cond", model, lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (model(x),)))


def checkpointed():
    for flag in (False, True):
        model = network()
        train(flag, model, lambda x, m=model, f=flag: checkpoint(m[1:], m[0](x), use_reentrant=f))


def autocast():
    model = network()
    train("autocast", model, torch.autocast("cpu", torch.bfloat16)(model.forward))


class Accumulating(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        x.tag = "kept"
        ctx.save_for_backward(x, None, weight)
        return x @ weight.t()

    @staticmethod
    def backward(ctx, grad):
        x, _, weight = ctx.saved_tensors
        weight.seen.append((x.tag, type(weight).__name__))
        return grad @ weight, grad.t() @ x


def custom_function():
    model = network()
    model[0].weight.seen = []
    train("custom", model, lambda x: Accumulating.apply(x * 2, model[0].weight))
    show("attributes", model, model[0].weight.seen)


def rank(number, store):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    dist.init_process_group("gloo", f"file://{store}", rank=number, world_size=2)
    wrapped, sharded = nn.parallel.DistributedDataParallel(network()), network()
    torch.manual_seed(number)
    train(f"ddp {number}", wrapped)
    mesh = init_device_mesh("cpu", (2,))
    for part in (sharded[0], sharded[3], sharded):
        fully_shard(part, mesh=mesh)
    train(f"fsdp {number}", sharded)
    dist.barrier()
    os._exit(0)


def spawned_ranks():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(rank, (f"{folder}/store",), nprocs=2)


def lightning():
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = network()

        def training_step(self, batch):
            return self.net(batch).pow(2).mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.1)

    task, options = Task(), {"logger": False, "enable_checkpointing": False, "accelerator": "cpu"}
    loader = torch.utils.data.DataLoader(torch.randn(12, 4), 4)
    lightning.Trainer(max_epochs=1, enable_progress_bar=False, **options).fit(task, loader)
    show("lightning", task)


def accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True, gradient_accumulation_steps=2), network()
    model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters(), 0.1))
    for _ in range(4):
        with accelerator.accumulate(model):
            accelerator.backward(model(torch.randn(8, 4)).pow(2).mean())
            optimizer.step()
            optimizer.zero_grad()
    show("accelerate", model)


def trainer():
    from transformers import Trainer, TrainingArguments

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = network()

        def forward(self, x):
            return {"loss": self.net(x).pow(2).mean()}

    model, rows = Model(), [{"x": torch.randn(4)} for _ in range(16)]
    with tempfile.TemporaryDirectory() as folder:
        options = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "learning_rate": 0.1}
        Trainer(model, TrainingArguments(folder, max_steps=3, **options), None, rows).train()
    show("trainer", model)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
