"""Runs a model in ONNX Runtime or through the graph-opt program, which GRAPH_OPT names."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from tests.models.case import CheckError, Engine, Feed, Outputs

TIMEOUT_SECONDS = 600


def graph_opt(*arguments: str | Path) -> str:
    """Returns its standard output."""
    command = [os.environ["GRAPH_OPT"], *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    if result.returncode != 0:
        raise CheckError(f"exit status {result.returncode} from {shlex.join(command)}\n{result.stderr.strip()}")
    return result.stdout


def onnxruntime(model: Path) -> Engine:
    """With its optimizer off, so that it runs what the file says."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Without this, its 8-bit products saturate on x86-64 CPUs that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)


def backend(name: str, model: Path, folder: Path) -> Engine:
    """Leaves the last run's inputs in `folder`, so that the command of a failed one can be repeated."""

    def run(feed: Feed) -> Outputs:
        outputs = folder / "outputs"
        shutil.rmtree(outputs, ignore_errors=True)
        inputs = []
        for index, (input_name, value) in enumerate(feed.items()):
            path = folder / f"input_{index}.npy"
            np.save(path, value.copy(order="C"))
            inputs += ["--input", f"{input_name}={path}"]
        graph_opt("run", model, "--backend", name, *inputs, "--output-dir", outputs)
        paths = [outputs / f"output_{index}.pb" for index, _ in enumerate(outputs.glob("output_*.pb"))]
        return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]

    return run
