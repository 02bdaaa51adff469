"""The optimizer beside its peers: nodes left, wall time and peak memory, each as a whole process."""

import importlib.metadata
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tools.bench.engines import GRAPH_OPT
from tools.bench.process import CommandError, measure
from tools.bench.table import grid, number

# Each turns the file a into the file b. Above its basic level, ONNX Runtime writes ops that only it has.
PEERS = {
    "onnxruntime": "import onnxruntime as r; o = r.SessionOptions(); o.optimized_model_filepath = b;"
    "o.graph_optimization_level = r.GraphOptimizationLevel.ORT_ENABLE_BASIC; r.InferenceSession(a, o)",
    "onnxscript": "import onnx, onnxscript.optimizer as o; onnx.save(o.optimize(onnx.load(a)), b)",
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(a)[0], b)",
    "onnxslim": "import onnxslim; onnxslim.slim(a, b)",
}
WITH_OPSET_23 = "graph-opt, opset 23"
TOOLS = (GRAPH_OPT, WITH_OPSET_23, *PEERS)


@dataclass(frozen=True)
class Outcome:
    nodes: int
    seconds: float
    peak_mib: float


def install_peers() -> str:
    """Returns their versions."""
    if missing := [peer for peer in PEERS if not importlib.util.find_spec(peer)]:
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *missing], check=True)
        importlib.invalidate_caches()
    return ", ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in PEERS)


def command(tool: str, source: Path, result: Path) -> list[str | Path]:
    if tool in PEERS:
        return [sys.executable, "-c", f"import sys; a, b = sys.argv[1:]; {PEERS[tool]}", source, result]
    return [os.environ["GRAPH_OPT"], source, "-o", result, *(["--target-opset", "23"] if tool == WITH_OPSET_23 else [])]


def count_nodes(model: Path, case: Path) -> int | None:
    nodes: int | None = json.loads(measure([sys.executable, "-m", "tools.bench.judge", model, case], quiet=True).output)
    return nodes


def try_tool(tool: str, case: Path, rounds: int) -> Outcome | None:
    """None if the tool fails, or its result is wrong."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "model.onnx")
        try:
            usages = [measure(command(tool, case / "model.onnx", result), quiet=True) for _ in range(rounds)]
            nodes = count_nodes(result, case)
        except CommandError:
            return None
    seconds = statistics.median(usage.wall_seconds for usage in usages)
    return None if nodes is None else Outcome(nodes, seconds, usages[0].peak_mib)


def report(cases: Mapping[str, Path], rounds: int) -> bool:
    """Prints Markdown, and returns whether all of graph-opt's results are right."""
    results: dict[str, dict[str, Outcome | None]] = {}
    for name, case in cases.items():
        print(f"bench: {name}", file=sys.stderr)
        results[name] = {tool: try_tool(tool, case, rounds) for tool in TOOLS}

    def cell(outcome: Outcome | None) -> str:
        return f"{outcome.nodes} / {outcome.seconds:.2f} / {number(outcome.peak_mib)}" if outcome else "wrong"

    rows = [
        [name, str(count_nodes(case / "model.onnx", case)), *map(cell, results[name].values())]
        for name, case in cases.items()
    ]
    print(grid(["model", "nodes", *TOOLS], rows))
    print("\nEach cell is nodes left / seconds / peak MiB. Constant nodes do not count, and those in subgraphs do.")

    for tool in (GRAPH_OPT, WITH_OPSET_23):
        ours, theirs, ratios = 0, 0, []
        for outcomes in results.values():
            peers = [outcome for peer in PEERS if (outcome := outcomes[peer])]
            if not (own := outcomes[tool]) or not peers:
                continue
            ours, theirs = ours + own.nodes, theirs + min(peer.nodes for peer in peers)
            ratios.append(own.seconds / min(peer.seconds for peer in peers))
        if ratios:
            print(
                f"{tool}: {ours / theirs:.2f} of the nodes that each model's best peer leaves, "
                f"in {statistics.geometric_mean(ratios):.2f} of the time of its fastest (geometric mean)."
            )
    return all(outcomes[GRAPH_OPT] and outcomes[WITH_OPSET_23] for outcomes in results.values())
