"""What single rewrites are worth: each model's time without one, over its time with all."""

import os
import shutil
import statistics
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from tools.bench.engines import GRAPH_OPT, Turn, take_turn
from tools.bench.latency import runs_per_turn
from tools.bench.process import measure
from tools.bench.table import grid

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


def slowdown(without: Callable[[], Turn], with_all: Callable[[], Turn], rounds: int) -> str:
    return f"{statistics.median(without().median_ms / with_all().median_ms for _ in range(rounds)):.2f}"


def exported(case: Path, folder: Path, *flags: str) -> Path:
    shutil.copytree(case / "test_data_set_0", folder / "test_data_set_0")
    measure([os.environ["GRAPH_OPT"], case / "model.onnx", folder / "model.onnx", *flags])
    return folder


def markdown(cases: Mapping[str, Path], threads: int, rounds: int) -> str:
    rows = []
    for name, model in REWRITES:
        if model not in cases:
            continue
        runs = runs_per_turn(cases[model], threads)
        ours = partial(take_turn, GRAPH_OPT, cases[model], threads, runs)
        rows.append([f"`{name}` on {model}", slowdown(partial(ours, f"--skip={name}"), ours, rounds)])
        if name == PAD_FUSION:
            with tempfile.TemporaryDirectory() as scratch:
                unfused = exported(cases[model], Path(scratch, "unfused"), f"--skip={name}")
                fused = exported(cases[model], Path(scratch, "fused"))
                turns = [partial(take_turn, "onnxruntime", case, threads, runs) for case in (unfused, fused)]
                rows.append(["the same, exported and run by ONNX Runtime", slowdown(turns[0], turns[1], rounds)])
    return grid(["left out", "time without / with"], rows)
