"""graph-opt's quantizer beside ONNX Runtime's, on published models.

ONNX Runtime runs all files, on other inputs than they were calibrated on. An error is the norm of the first output's
difference from the float32 model's over the norm of that, and a size is a share of the float32 file's.
"""

import argparse
import itertools
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import matmul_nbits_quantizer

from models.published.fetch import MINILM, SMOLLM2, Reader
from models.published.samples import BATCH, passages, photographs
from models.published.workloads import Array, Feed
from tools.bench.table import grid

ROOT = Path(__file__).resolve().parents[2]
LENGTH, CALIBRATED, UNSEEN = 32, 8, 4
MODES = ["static", "dynamic", "int4"]


def sentences(batches: int, random: np.random.Generator) -> list[Feed]:
    return [
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        for ids in passages(MINILM, LENGTH, batches, random)
    ]


def prompts(batches: int, random: np.random.Generator) -> list[Feed]:
    empty = np.zeros((BATCH, 3, 0, 64), np.float32)
    rest = {f"past_key_values.{layer}.{kind}": empty for layer in range(30) for kind in ("key", "value")}
    rest |= {
        "attention_mask": np.ones((BATCH, LENGTH), np.int64),
        "position_ids": np.tile(np.arange(LENGTH), (BATCH, 1)),
    }
    return [{"input_ids": ids} | rest for ids in passages(SMOLLM2, LENGTH, batches, random)]


DATA: dict[str, Callable[[int, np.random.Generator], list[Feed]]] = {
    "resnet18": photographs,
    "minilm": sentences,
    "smollm2": prompts,
}


def in_opset(file: Path, least: int) -> onnx.ModelProto:
    model = onnx.load(file)
    return model if model.opset_import[0].version >= least else onnx.version_converter.convert_version(model, least)


def by_onnx_runtime(file: Path, mode: str, data: list[Feed], out: Path) -> Iterator[None]:
    """Writes `out` with each of its usual settings in turn."""
    if mode == "int4":
        # With the tables left as they are, too, although its file is then larger.
        for is_symmetric, kinds in itertools.product((True, False), (("MatMul",), ("MatMul", "Gather"))):
            quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(
                in_opset(file, 21), block_size=32, is_symmetric=is_symmetric, op_types_to_quantize=kinds
            )
            quantizer.process()
            quantizer.model.save_model_to_file(str(out))
            yield
        return
    # Unsigned weights, like graph-opt's, never saturate.
    for weights in quantization.QuantType.QInt8, quantization.QuantType.QUInt8:
        model = in_opset(file, 13)
        if mode == "dynamic":
            quantization.quantize_dynamic(model, out, per_channel=True, weight_type=weights)
        else:
            quantization.quantize_static(
                model,
                out,
                Reader(data),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=weights,
                # Else it also quantizes the masks of a transformer.
                op_types_to_quantize=["MatMul", "Gemm", "Gather"] if "input_ids" in data[0] else None,
            )
        yield


def outputs_of(file: Path, data: list[Feed]) -> Array:
    session = onnxruntime.InferenceSession(str(file))
    return np.array([session.run([session.get_outputs()[0].name], batch)[0] for batch in data])


def compare(file: Path, modes: list[str], folder: Path) -> Iterator[list[str]]:
    data = DATA[file.parent.name](CALIBRATED + UNSEEN, np.random.default_rng(0))
    calibrated, unseen, out = data[:CALIBRATED], data[CALIBRATED:], folder / "quantized.onnx"
    for name in data[0]:
        np.save(folder / f"{name}.npy", np.concatenate([batch[name] for batch in calibrated]))
    expected = outputs_of(file, unseen)

    def measure() -> tuple[float, float]:
        error = np.linalg.norm(outputs_of(out, unseen) - expected) / np.linalg.norm(expected)
        size = sum(one.stat().st_size for one in folder.glob(out.name + "*")) / file.stat().st_size
        print(f"error {error:.3f}, size {size:.3f}", file=sys.stderr)
        return float(error), size

    for mode in modes:
        started = time.perf_counter()
        command = [os.environ["GRAPH_OPT"], "quantize", str(file), "-o", str(out), "--mode", mode]
        subprocess.run([*command, "--data-dir", folder], stdout=sys.stderr, check=True)
        seconds, ours = time.perf_counter() - started, measure()
        theirs = min(measure() for _ in by_onnx_runtime(file, mode, calibrated, out))
        yield [f"{file.parent.name}, {mode}", *(f"{figure:.3f}" for figure in (*ours, *theirs)), f"{seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench --quantizer", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(DATA)}; all by default")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    options = parser.parse_args()
    names, hub = options.names or list(DATA), Path(os.environ["GRAPHOPT_HUB"])
    if unknown := [name for name in names if name not in DATA]:
        parser.error(f"unknown models: {', '.join(unknown)}; choose from {', '.join(DATA)}")
    subprocess.run([ROOT / "dev", "fetch-models", hub, *names], stdout=sys.stderr, check=True)
    logging.disable(logging.WARNING)
    rows: list[list[str]] = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            rows += compare(hub / name / "model.onnx", options.modes, Path(folder))
    print("ONNX Runtime's figures are those of its setting with the least error.\n")
    print(grid(["model, mode", "error", "size", "ONNX Runtime's error", "its size", "seconds to quantize"], rows))


if __name__ == "__main__":
    main()
