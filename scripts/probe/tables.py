"""Probe everything and render the tables."""

import json
import warnings
from pathlib import Path

import torch

from .layer_recipes import LAYERS
from .layers import probe_layer
from .observe import Entry
from .ops import all_ops, probe_op

FOLDER = Path(__file__).resolve().parents[2] / "autofix" / "libraries"


def render(table: dict[str, Entry]) -> str:
    """One entry a line, so that a new torch gives a readable diff."""
    lines = (
        f"{json.dumps(name)}:{json.dumps(table[name], separators=(',', ':'))}"
        for name in sorted(table)
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def generate() -> dict[str, str]:
    """The text of each table, by file name."""
    # Deprecated spellings are probed on purpose: research code is full of them.
    with warnings.catch_warnings(), torch.random.fork_rng():
        warnings.simplefilter("ignore")
        ops = {op.name: probe_op(op) for op in all_ops()}
        layers = {name: probe_layer(name, ops) for name in LAYERS}
    return {"ops.json": render(ops), "layers.json": render(layers)}
