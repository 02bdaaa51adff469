"""Paddle's pads, which it exports through five dimensions, must each come out as one Pad."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from tests.models.case import Case, CheckError, Feed, at_sizes

EXPORTER = Path(__file__).with_name("export_paddle_pads.py")


def export(folder: Path) -> Path:
    model, partial = folder / "model.onnx", folder / "partial.onnx"
    if not model.exists() or model.stat().st_mtime < EXPORTER.stat().st_mtime:
        # In a process of its own, so that only an export pays for loading Paddle.
        subprocess.run([sys.executable, "-W", "ignore", "-m", f"{__package__}.{EXPORTER.stem}", partial], check=True)
        partial.replace(model)
    return model


def inputs(random: np.random.Generator, batch: int, height: int, width: int) -> Feed:
    return {
        "signal": random.standard_normal((batch, 3, width), np.float32),
        "image": random.standard_normal((batch, 3, height, width), np.float32),
    }


def require_single_pads(optimized: Path) -> None:
    """In the network, nothing but a pad lies between a Tanh and an output."""
    graph = onnx.load(optimized).graph
    producers = {name: node for node in graph.node for name in node.output}
    faults = []
    for output in graph.output:
        chain, name = [], output.name
        while name in producers and producers[name].op_type != "Tanh":
            chain.insert(0, producers[name].op_type)
            name = producers[name].input[0]
        if chain != ["Pad"]:
            faults.append(f"{output.name}: {' -> '.join(chain)}")
    if faults:
        raise CheckError(f"{len(faults)} of {len(graph.output)} pads are not one Pad:\n" + "\n".join(faults))


CASES = [Case("paddle_pads", export, at_sizes(inputs, (1, 8, 9), (3, 13, 21)), inspect=require_single_pads)]
