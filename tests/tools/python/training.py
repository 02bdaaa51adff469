"""Runs `graph-opt train` in the current folder, alone or under mpirun."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx

import graphopt
from tests.training.mpi import mpirun

PROGRAM = Path(graphopt.__file__).parent / "bin/graph-opt"


def save_data(folder="data", **arrays):
    Path(folder).mkdir(exist_ok=True)
    for name, array in arrays.items():
        np.save(f"{folder}/{name}.npy", array)
    return folder


def weights_of(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def command(model, data, flags, ranks=1):
    onnx.save(model, "model.onnx")
    words = [PROGRAM, "train", "model.onnx", "-o", "out.onnx", "--data-dir", data, *flags.split()]
    return [*mpirun(ranks), *words] if ranks > 1 else words


def train(model, data, flags, ranks=1, fails=False):
    """Gives the report, or what a run that fails has to say."""
    result = subprocess.run(command(model, data, f"{flags} --json", ranks), capture_output=True, text=True, timeout=120)
    assert result.returncode == (1 if fails else 0), result.stderr
    return result.stderr if fails else json.loads(result.stdout)
