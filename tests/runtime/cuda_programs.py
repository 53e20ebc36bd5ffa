"""Correct programs that use what only a GPU has. Each prints its weights.

A test appends a call of one of them, and may plant a bug in `Gate`, which they all use.
"""

import os
import tempfile

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

DEVICE = "cuda"
STEPS = 6


class Gate(nn.Module):
    def forward(self, x):
        gate = x.tanh()
        gate = gate * 2
        return gate - 0.1


def network():
    layers = nn.Linear(16, 32), Gate(), nn.Dropout(0.1), nn.Linear(32, 16)
    return nn.Sequential(*layers).to(DEVICE)


def batch(*shape):
    return torch.randn(*shape or (8, 16), device=DEVICE)


def show(model):
    values = (getattr(each, "to_local", lambda each=each: each)() for each in model.parameters())
    os.write(1, f"\nresult {[each.double().sum().item() for each in values]}\n".encode())


def train(model, forward=None, **options):
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, **options)
    for _ in range(STEPS):
        optimizer.zero_grad()
        (forward() if forward else model(batch())).float().pow(2).mean().backward()
        optimizer.step()
    show(model)


def convolutions():
    torch.backends.cudnn.benchmark = True
    model = nn.Sequential(
        *(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(inplace=True), nn.MaxPool2d(2), Gate()),
        *(nn.Upsample(scale_factor=2, mode="bilinear"), nn.ConvTranspose2d(32, 8, 3)),
    ).to(DEVICE, memory_format=torch.channels_last)
    train(model, lambda: model(batch(16, 3, 64, 64)))


def pooling():
    """The backward pass of this pooling has no deterministic kernel."""
    model = nn.Sequential(nn.Conv2d(3, 16, 3), Gate(), nn.AdaptiveAvgPool2d(7)).to(DEVICE)
    train(model, lambda: model(batch(16, 3, 20, 20)))


def recurrent():
    model = nn.ModuleList([nn.LSTM(16, 16, 2, dropout=0.1), Gate(), nn.GRU(16, 16)]).to(DEVICE)
    train(model, lambda: model[2](model[1](model[0](batch(12, 8, 16))[0]))[0])


def attention():
    layer = nn.TransformerEncoderLayer(128, 2, 256, batch_first=True)
    model = nn.Sequential(nn.Linear(128, 128), Gate(), layer, nn.Linear(128, 4)).to(DEVICE)
    train(model, torch.autocast(DEVICE, torch.bfloat16)(lambda: model(batch(4, 1024, 128))))


def float_attention():
    layer = nn.TransformerEncoderLayer(128, 2, 256, batch_first=True)
    model = nn.Sequential(nn.Linear(128, 128), Gate(), layer, nn.Linear(128, 4)).to(DEVICE)
    train(model, lambda: model(batch(4, 1024, 128)))


def scattering():
    model = nn.Sequential(nn.Embedding(50, 16), network()).to(DEVICE)

    def forward():
        source, target = torch.randint(50, (2, 20_000), device=DEVICE)
        summed = torch.zeros(50, 16, device=DEVICE).index_add(0, target, model(source))
        return functional.cross_entropy(summed, target[:50] % 16)

    train(model, forward)


def scaled(**options):
    """The first scale overflows, so the scaler skips steps."""
    model, scaler = network(), torch.amp.GradScaler(DEVICE, init_scale=2.0**24)
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, **options)
    for _ in range(3 * STEPS):
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.float16):
            loss = functional.mse_loss(model(batch()), batch())
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    show(model)


def scaled_and_fused():
    scaled(fused=True)


def fused():
    train(network(), fused=True)


def checkpointed():
    model = network()

    def forward():
        hidden = checkpoint(model[2:], model[:2](batch()), use_reentrant=True)
        return checkpoint(model[3], model[0](hidden), use_reentrant=False)

    train(model, forward)


def offloaded():
    model = network()

    def forward():
        hidden = model[:2](batch())
        with torch.autograd.graph.save_on_cpu(pin_memory=True):
            return model[2:](hidden)

    train(model, forward)


def two_devices():
    model = network()
    model[3].cpu()
    train(model, lambda: model[3](model[:3](batch()).cpu()))


def penalty():
    model = network()

    def forward():
        x = batch().requires_grad_()
        y = model(x)
        return y + torch.autograd.grad(y.sum(), x, create_graph=True)[0]

    train(model, forward)


def streams():
    model, side = network(), torch.cuda.Stream()

    def forward():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            hidden = model[:2](batch())
        torch.cuda.current_stream().wait_stream(side)
        return model[2:](hidden)

    train(model, forward)


def pinned():
    model, rows = network(), torch.randn(8 * STEPS, 16)
    loader = iter(torch.utils.data.DataLoader(rows, 8, True, num_workers=2, pin_memory=True))
    train(model, lambda: model(next(loader).to(DEVICE, non_blocking=True)))


def graphed_module():
    train(torch.cuda.make_graphed_callables(network(), (batch(),)))


def graphed(*, holds_step):
    model, x, side = network(), batch(), torch.cuda.Stream()
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, capturable=True)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            model(x).pow(2).mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        model(x).pow(2).mean().backward()
        if holds_step:
            optimizer.step()
    for _ in range(STEPS):
        x.copy_(batch())
        graph.replay()
        if not holds_step:
            optimizer.step()
    show(model)


def graphed_pass():
    graphed(holds_step=False)


def graphed_step():
    graphed(holds_step=True)


def data_parallel():
    """Replicas on one device would race for its generator, so dropout is off."""
    train(nn.DataParallel(network().eval(), [0, 0]))


def distributed(wrap=nn.parallel.DistributedDataParallel):
    with tempfile.TemporaryDirectory() as folder:
        torch.distributed.init_process_group("nccl", f"file://{folder}/store", rank=0, world_size=1)
        train(wrap(network()))
        torch.distributed.destroy_process_group()


def sharded():
    from torch.distributed.fsdp import fully_shard

    distributed(fully_shard)


def lightning():
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = network()

        def training_step(self, rows):
            return self.net(rows).pow(2).mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.01)

    task, loader = Task(), torch.utils.data.DataLoader(torch.randn(8 * STEPS, 16), 8)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_epochs=1, devices=1, precision="16-mixed", **quiet).fit(task, loader)
    show(task)


def trainer():
    from transformers import Trainer, TrainingArguments

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = network()

        def forward(self, x):
            return {"loss": self.net(x).pow(2).mean()}

    model, rows = Model(), [{"x": torch.randn(16)} for _ in range(64)]
    with tempfile.TemporaryDirectory() as folder:
        options = {"bf16": True, "report_to": [], "disable_tqdm": True, "learning_rate": 0.01}
        Trainer(model, TrainingArguments(folder, max_steps=STEPS, **options), None, rows).train()
    show(model)
