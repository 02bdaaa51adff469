"""Exports real architectures with seeded random weights as ONNX backend tests.

Each model becomes OUT_DIR/<group>/<name>/model.onnx plus test_data_set_N/{input,output}_K.pb. Expected outputs come
from PyTorch eager and are checked against unoptimized ONNX Runtime. Models with dynamic axes get a second data set
of other sizes.
"""

import argparse
import json
import shutil
import sys
import traceback
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import torch
from torch import Tensor

from models.zoo import flagship_models, open_models
from models.zoo.model import Feed, Model
from models.zoo.recipes import RECIPES, TOLERANCE_FILE, Exporter, Recipe, case_folder
from models.zoo.weights import calibrate_batch_norms, randomize_parameters

BUILDERS = {"open": open_models, "flagship": flagship_models}
RTOL = 1e-3
ATOL = 1e-4
OUTPUT_STD_RANGE = (0.3, 3.0)
MIN_SENSITIVITY = 0.05  # Output change for a fresh input, relative to the output's std.


def write_onnx(model: Model, recipe: Recipe, feed: Feed, path: Path) -> None:
    options: dict[str, object]
    if recipe.exporter is Exporter.DYNAMO_RAW:
        shapes = tuple(model.dynamic_axes.get(name) for name in feed)
        options = {
            "dynamo": True,
            "optimize": False,
            "external_data": False,
            "dynamic_shapes": shapes if model.dynamic_axes else None,
        }
    else:
        options = {
            "dynamo": False,
            "do_constant_folding": recipe.exporter is Exporter.SCRIPT,
            "dynamic_axes": dict(model.dynamic_axes),
        }
    torch.onnx.export(
        model.module,
        tuple(feed.values()),
        path,
        input_names=list(feed),
        output_names=[model.output],
        opset_version=recipe.opset,
        verbose=False,
        **options,
    )
    onnx.checker.check_model(path, full_check=True)


def write_tensors(directory: Path, prefix: str, tensors: Feed) -> None:
    directory.mkdir(exist_ok=True)
    for index, (name, tensor) in enumerate(tensors.items()):
        proto = onnx.numpy_helper.from_array(tensor.numpy(), name)
        onnx.save_tensor(proto, directory / f"{prefix}_{index}.pb")


def reference_session(path: Path) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@torch.no_grad()
def run_eager(model: Model, feed: Feed) -> Tensor:
    return model.module(*feed.values())


def check_meaningful(model: Model, output: Tensor) -> str:
    """Require an output of order one that depends on the input."""
    std = output.std().item()
    other = run_eager(model, model.make_feed(*model.sizes[0]))
    sensitivity = (output - other).std().item() / std
    summary = f"std={std:.2f} sensitivity={sensitivity:.2f}"
    if not (OUTPUT_STD_RANGE[0] < std < OUTPUT_STD_RANGE[1] and sensitivity > MIN_SENSITIVITY):
        raise ValueError(f"degenerate output: {summary}")
    return summary


def export(name: str, directory: Path) -> str:
    """Write and verify one test case; returns a one-line summary."""
    recipe = RECIPES[name]
    torch.manual_seed(zlib.crc32(name.encode()))
    model: Model = getattr(BUILDERS[recipe.group], name)()
    model.module.eval()
    randomize_parameters(model)
    calibrate_batch_norms(model)
    feeds = [model.make_feed(*size) for size in model.sizes]
    outputs = [run_eager(model, feed) for feed in feeds]
    summary = check_meaningful(model, outputs[0])

    directory.mkdir(parents=True, exist_ok=True)
    path = directory / "model.onnx"
    # torch.export specializes axes of size 1; the TorchScript LSTM export wants batch 1.
    write_onnx(model, recipe, feeds[-1 if recipe.exporter is Exporter.DYNAMO_RAW else 0], path)

    session = reference_session(path)
    worst = 0.0
    for index, (feed, expected) in enumerate(zip(feeds, outputs, strict=True)):
        (actual,) = session.run(None, {key: value.numpy() for key, value in feed.items()})
        missed = ~np.isclose(actual, expected.numpy(), rtol=RTOL, atol=ATOL)
        if actual.shape != expected.shape or missed.mean() > model.outliers:
            raise ValueError(f"onnxruntime disagrees with PyTorch on {missed.sum()} values")
        worst = max(worst, np.abs(actual - expected.numpy()).max())
        data_set = directory / f"test_data_set_{index}"
        write_tensors(data_set, "input", feed)
        write_tensors(data_set, "output", {model.output: expected})
    # Looser than ATOL, to leave room for fast convolution and reordered sums.
    (directory / TOLERANCE_FILE).write_text(json.dumps({"atol": 1e-3, "outliers": model.outliers}) + "\n")
    return f"{recipe.exporter.value}/{recipe.opset} {summary} ort_error={worst:.1e}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev export-zoo", description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RECIPES))
    args = parser.parse_args()
    if unknown := sorted(set(args.names) - set(RECIPES)):
        parser.error(f"unknown models: {', '.join(unknown)}")

    torch.set_num_threads(1)
    status = 0
    for name in args.names or RECIPES:
        directory = case_folder(args.out_dir, name)
        try:
            print(f"OK {name} {export(name, directory)}", flush=True)
        except Exception:  # Export the rest, but leave no unverified case behind.
            traceback.print_exc()
            shutil.rmtree(directory, ignore_errors=True)
            print(f"FAILED {name}", flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
