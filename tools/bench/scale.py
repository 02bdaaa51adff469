"""How the time to optimize and to compile grows with a graph, and the optimizer's memory with the weights."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tools.bench.process import Usage, measure
from tools.bench.table import grid, number

STRUCTURES = ("layers", "chain", "fan", "slices")
FEW_NODES, MANY_NODES = 10_000, 100_000
MAX_TIME_RATIO = 13
# Each is also compiled at a tenth of this size.
COMPILED_SIZES = {"deep": 1_000_000, "operands": 50_000, "users": 100_000}
BACKENDS = ("onednn", "reference")
# The larger graphs no longer fit into the caches. Quadratic time would give 100.
MAX_COMPILE_RATIO = 20
LARGE_MIB = 4096
MAX_PEAK_MIB = 512


@contextmanager
def model_file(structure: str, size: int) -> Iterator[Path]:
    """It lies in a folder of its own under $TMPDIR, which is gone afterwards."""
    print(f"bench: {structure} {size}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "model.onnx")
        measure([sys.executable, "-m", "tools.bench.scale_models", structure, size, source])
        yield source


def fastest(arguments: Sequence[str | Path], rounds: int) -> Usage:
    usages = [measure([os.environ["GRAPH_OPT"], *arguments, "--json"]) for _ in range(rounds)]
    return min(usages, key=lambda usage: usage.cpu_seconds)


def optimize(structure: str, size: int, rounds: int) -> Usage:
    with model_file(structure, size) as source:
        return fastest([source, "-o", source.with_stem("result")], rounds)


def run_on_backends(structure: str, size: int, rounds: int) -> list[Usage]:
    """Loading, optimizing with symbolic shapes, planning, and one run."""
    options = ["--threads", "1", "--test-input-shape", "x:1,8,8"]
    with model_file(structure, size) as source:
        return [fastest(["run", source, "--backend", backend, *options], rounds) for backend in BACKENDS]


def node_counts(usage: Usage) -> str:
    report = json.loads(usage.output)
    return f"{report['before']['nodes']} to {report['after']['nodes']}"


def report_optimizing(rounds: int) -> bool:
    rows, ratios = [], []
    for structure in STRUCTURES:
        few, many = (optimize(structure, nodes, rounds) for nodes in (FEW_NODES, MANY_NODES))
        ratios.append(many.cpu_seconds / few.cpu_seconds)
        figures = (few.cpu_seconds, many.cpu_seconds, ratios[-1], many.peak_mib)
        rows.append([structure, node_counts(many), *map(number, figures)])
    large = optimize("large", LARGE_MIB, 1)

    print(grid(["structure", "nodes", f"CPU s at {FEW_NODES:,}", f"at {MANY_NODES:,}", "ratio", "peak MiB"], rows))
    print(f"\nThe highest ratio is {number(max(ratios))}; the limit is {MAX_TIME_RATIO}.")
    print(
        f"{LARGE_MIB} MiB of external weights, all rewritten ({node_counts(large)} nodes): "
        f"{number(large.cpu_seconds)} s of CPU and a peak of {number(large.peak_mib)} MiB; the limit is {MAX_PEAK_MIB}."
    )
    return max(ratios) <= MAX_TIME_RATIO and large.peak_mib < MAX_PEAK_MIB


def report_compiling(rounds: int) -> bool:
    rows, ratios = [], []
    for structure, size in COMPILED_SIZES.items():
        small, full = (run_on_backends(structure, count, rounds) for count in (size // 10, size))
        for backend, few, many in zip(BACKENDS, small, full, strict=True):
            ratios.append(many.cpu_seconds / few.cpu_seconds)
            figures = (few.cpu_seconds, many.cpu_seconds, ratios[-1], many.peak_mib)
            rows.append([f"{structure}, on {backend}", f"{size:,}", *map(number, figures)])
    print(grid(["structure", "size", "CPU s at a tenth", "in full", "ratio", "peak MiB"], rows))
    print(f"\nThe highest ratio is {number(max(ratios))}; the limit is {MAX_COMPILE_RATIO}.")
    return max(ratios) <= MAX_COMPILE_RATIO


def report(rounds: int) -> bool:
    """Prints Markdown, and returns whether the limits hold."""
    optimizes = report_optimizing(rounds)
    print()
    return report_compiling(rounds) and optimizes
