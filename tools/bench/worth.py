"""What single rewrites are worth: each model's time without one, over its time with all.

The two sessions live in one process and take short turns, since the machine's speed drifts by more than most gains.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import graphopt
from models.zoo.recipes import case_folder
from tools.bench.cases import read_inputs
from tools.bench.race import export_missing
from tools.bench.table import grid

SECONDS_PER_ROW = 6
PAD_FUSION = "fuse-unsqueeze-pad-squeeze"
# Each pass or rule, and a model that it is meant for.
REWRITES = (
    ("winograd", "matting"),
    ("winograd", "resnet50"),
    ("narrow-conv", "matting"),
    (PAD_FUSION, "matting"),
    ("fold-weights", "resnet50"),
    ("fuse-epilogues", "efficientnet_b0"),
    ("panel-conv", "mobilenet_v2"),
    ("fuse-blocks", "mobilenet_v2"),
    ("patch-conv", "resnet50"),
    ("band-conv", "shufflenet_v2_x1_0"),
    ("pick-early", "vit"),
    ("panel-matmul", "bert"),
    ("recognize", "llama"),
    ("fuse-elementwise", "llama"),
    ("fuse-embedding-bag", "dlrm"),
)


def warm_seconds(call: Callable[[], object]) -> float:
    call()
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def slowdown(without: Callable[[], object], with_all: Callable[[], object]) -> str:
    ratios: list[float] = []
    end = time.monotonic() + SECONDS_PER_ROW
    while time.monotonic() < end:
        ratios.append(warm_seconds(without) / warm_seconds(with_all))
    return f"{statistics.median(ratios):.2f}"


def rows_of(name: str, case: Path) -> list[list[str]]:
    model = case / "model.onnx"
    choices: list[list[str]] = [[name], []]
    ours = [graphopt.InferenceSession(model, skip=skip) for skip in choices]
    arrays = [np.array(onnx.numpy_helper.to_array(tensor)) for tensor in read_inputs(case)]
    feed = dict(zip((port.name for port in ours[0].get_inputs()), arrays, strict=True))
    rows = [[f"`{name}` on {case.name}", slowdown(*(partial(one.run, None, feed) for one in ours))]]
    if name == PAD_FUSION:
        options = onnxruntime.SessionOptions()
        # Each session has threads of its own, which would take the cores from the other's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        files = [graphopt.optimize(model.read_bytes(), skip=skip) for skip in choices]
        calls = [partial(onnxruntime.InferenceSession(file, options).run, None, feed) for file in files]
        rows.append(["the same, exported and run by ONNX Runtime", slowdown(*calls)])
    return rows


def main() -> None:
    argparse.ArgumentParser(prog="./dev bench --worth", description=__doc__).parse_args()
    zoo = Path(os.environ["GRAPHOPT_ZOO"])
    export_missing(zoo, sorted({model for _, model in REWRITES}))
    rows = [row for name, model in REWRITES for row in rows_of(name, case_folder(zoo, model))]
    print(grid(["left out", "time without / with"], rows))


if __name__ == "__main__":
    main()
