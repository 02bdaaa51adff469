"""Gives an engine one turn at a model, in a process of its own, so that no engine's threads or memory touch another."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from tools.bench.process import measure

GRAPH_OPT = "graph-opt"
OPENCL = "graph-opt on OpenCL"
BACKENDS = {GRAPH_OPT: "onednn", OPENCL: "opencl"}


@dataclass(frozen=True)
class Turn:
    median_ms: float
    first_run_ms: float
    compile_ms: float  # From the file on.
    peak_mib: float


Round = dict[str, Turn]  # By engine.


def take_turn(engine: str, case: Path, threads: int, runs: int, *flags: str) -> Turn:
    if engine in BACKENDS:
        command = [os.environ["GRAPH_OPT"], "bench", "--backend", BACKENDS[engine], "--json"]
    else:
        command = [sys.executable, "-m", "tools.bench.peer", engine]
    command += [str(case / "model.onnx"), "--input-dir", str(case / "test_data_set_0")]
    command += ["--threads", str(threads), "--runs", str(runs), *flags]
    usage = measure(command)
    report = json.loads(usage.output)
    peak_mib = usage.peak_mib - report.get("interpreter_kib", 0) / 1024
    return Turn(report["median_ms"], report["first_run_ms"], report["load_ms"] + report["compile_ms"], peak_mib)
