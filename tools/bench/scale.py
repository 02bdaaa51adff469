"""How the optimizer's time grows with the number of nodes, and its memory with the size of the weights."""

import json
import os
import sys
import tempfile
from pathlib import Path

from tools.bench.process import Usage, measure
from tools.bench.table import grid, number

STRUCTURES = ("layers", "chain", "fan", "slices")
FEW_NODES, MANY_NODES = 10_000, 100_000
MAX_TIME_RATIO = 13
LARGE_MIB = 4096
MAX_PEAK_MIB = 512


def optimize(structure: str, size: int, rounds: int) -> Usage:
    """The fastest of the rounds. The files lie under $TMPDIR, and are gone afterwards."""
    print(f"bench: {structure} {size}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "model.onnx"), Path(folder, "result.onnx")
        measure([sys.executable, "-m", "tools.bench.scale_models", structure, size, source])
        usages = [measure([os.environ["GRAPH_OPT"], source, "-o", result, "--json"]) for _ in range(rounds)]
    return min(usages, key=lambda usage: usage.cpu_seconds)


def node_counts(usage: Usage) -> str:
    report = json.loads(usage.output)
    return f"{report['before']['nodes']} to {report['after']['nodes']}"


def report(rounds: int) -> bool:
    """Prints Markdown, and returns whether the limits hold."""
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
