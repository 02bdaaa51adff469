"""The OpenCL backend: its products beside CLBlast's, a model beside the oneDNN backend, and folded slice sizes."""

import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from tools.bench.engines import GRAPH_OPT, OPENCL, take_turn
from tools.bench.latency import SECONDS_PER_TURN
from tools.bench.process import CommandError, measure
from tools.bench.table import grid, number

MODELS = ("resnet50", "dlrm")
# (rows, depth, columns) of the products in a layer of bert, for 128 tokens.
BERT_PRODUCTS = ((128, 768, 768), (128, 768, 3072), (128, 3072, 768))
PRODUCT_RUNS = 9

# Gives the median of one turn, in milliseconds.
Timer = Callable[[], float]


def ours(case: Path, threads: int, runs: int, *flags: str, engine: str = OPENCL) -> float:
    return take_turn(engine, case, threads, runs, *flags).median_ms


def clblast(shape: Sequence[int], *flags: str) -> float:
    report = json.loads(measure([sys.executable, "-m", "tools.bench.clblast", *shape, PRODUCT_RUNS, *flags]).output)
    if report["device"] != default_device():
        raise CommandError(f"CLBlast ran on {report['device']}, and graph-opt on {default_device()}")
    return float(report["median_ms"])


@cache
def default_device() -> str:
    devices = json.loads(measure([os.environ["GRAPH_OPT"], "list", "backends", "--json"]).output)["opencl_devices"]
    if not devices:
        raise CommandError("there is no OpenCL device; see graph-opt list backends")
    return str(min(devices, key=lambda device: device["kind"].lower() != "gpu")["name"])


def compare(first: Timer, second: Timer, rounds: int) -> list[str]:
    """Both times, and the first over the second. Pairing turns cancels slow drifts of the machine."""
    pairs = [(first(), second()) for _ in range(rounds)]
    times = [number(statistics.median(side)) for side in zip(*pairs, strict=True)]
    return [*times, f"{statistics.median(a / b for a, b in pairs):.2f}"]


def runs_per_turn(case: Path, threads: int) -> int:
    return max(3, int(1e3 * SECONDS_PER_TURN / ours(case, threads, 3)))


def product_rows(threads: int, rounds: int) -> Iterator[list[str]]:
    for shape in BERT_PRODUCTS:
        for weights, flags in (("constant", ["--constant-weights"]), ("an input", [])):
            with tempfile.TemporaryDirectory() as case:
                measure([sys.executable, "-m", "tools.bench.cases", "product", case, "--shape", *shape, *flags])
                timers = partial(ours, Path(case), threads, PRODUCT_RUNS), partial(clblast, shape, *flags)
                yield [f"{' x '.join(map(str, shape))}, weights {weights}", *compare(*timers, rounds)]


def slice_size_rows(case: Path, threads: int, rounds: int) -> Iterator[list[str]]:
    runs = runs_per_turn(case, threads)
    for name, flags in (("embedding bags", []), ("Gather and ReduceSum", ["--skip=fuse-embedding-bag"])):
        folded = partial(ours, case, threads, runs, *flags)
        yield [f"{case.name} with {name}", *compare(partial(folded, "--skip=fold-slice-sizes"), folded, rounds)]


def report(cases: Mapping[str, Path], threads: int, rounds: int) -> None:
    def show(title: str, header: Sequence[str], rows: Iterable[list[str]]) -> None:
        print(f"\n### {title}\n\n{grid([*header, 'ratio'], rows)}", flush=True)

    # PoCL otherwise takes every core.
    os.environ["POCL_CPU_MAX_CU_COUNT"] = str(threads)
    print(f"{default_device()}; float32; threads on a CPU: {threads}; rounds: {rounds}")
    print("A run uploads its inputs and reads its outputs back. CLBlast has its built-in tuning and a kept workspace.")
    show("Matrix products", ["rows x depth x columns", "graph-opt ms", "CLBlast ms"], product_rows(threads, rounds))
    model = partial(ours, cases["resnet50"], threads, runs_per_turn(cases["resnet50"], threads))
    times = compare(model, partial(model, engine=GRAPH_OPT), rounds)
    show("Beside the CPU backend", ["model", "opencl ms", "onednn ms"], [["resnet50", *times]])
    show("Slice sizes", ["model", "uploaded ms", "folded ms"], slice_size_rows(cases["dlrm"], threads, rounds))
