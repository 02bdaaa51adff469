"""Latency, compile time and peak memory of graph-opt beside ONNX Runtime and OpenVINO.

All run in float32 on the same inputs with the same number of threads, taking turns for several rounds.
With --optimizer or --scale, the optimizer is measured instead.
"""

import argparse
import importlib.metadata
import importlib.util
import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from models.zoo.recipes import RECIPES, TOLERANCE_FILE, case_folder
from tools.bench import optimizers, scale, table
from tools.bench.engines import GRAPH_OPT, Round, take_turn
from tools.bench.process import CommandError

DEV = Path(__file__).resolve().parents[2] / "dev"
DEFAULT_MODELS = ("resnet50", "mobilenet_v2", "bert", "matting")
SECONDS_PER_TURN = 0.7


def export_missing(zoo: Path, names: Sequence[str]) -> None:
    missing = [name for name in names if not (case_folder(zoo, name) / TOLERANCE_FILE).exists()]
    if missing and subprocess.run([str(DEV), "export-zoo", str(zoo), *missing], stdout=sys.stderr).returncode != 0:
        raise SystemExit(f"bench: could not export all of {', '.join(missing)}")


def find_peers(*, install_openvino: bool) -> list[str]:
    if not importlib.util.find_spec("openvino"):
        if not install_openvino:
            return ["onnxruntime"]
        # Its dependencies are NumPy, which is here, and a telemetry client, which it runs without.
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "openvino"], check=True)
        importlib.invalidate_caches()
    return ["onnxruntime", "openvino"]


def race(case: Path, peers: Sequence[str], threads: int, rounds: int) -> list[Round]:
    print(f"bench: {case.name}", file=sys.stderr)
    runs = max(3, int(1e3 * SECONDS_PER_TURN / take_turn(peers[0], case, threads, 3).median_ms))
    return [{engine: take_turn(engine, case, threads, runs) for engine in (GRAPH_OPT, *peers)} for _ in range(rounds)]


def processor() -> str:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return match[1] if match else platform.machine()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=f"models: {', '.join(RECIPES)}")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("models", nargs="*", metavar="MODEL", default=DEFAULT_MODELS, help="default: %(default)s")
    choice.add_argument("--all", action="store_true", help="every model of the zoo")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--openvino", action="store_true", help="install OpenVINO; once installed it always takes part")
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--optimizer", action="store_true", help="nodes, time and memory beside four other optimizers")
    subject.add_argument("--scale", action="store_true", help="100,000 nodes, and 4 GiB of weights (16 GiB of disk)")
    options = parser.parse_args()
    names = list(RECIPES) if options.all else options.models
    if unknown := [name for name in names if name not in RECIPES]:
        parser.error(f"unknown models: {', '.join(unknown)}; choose from {', '.join(RECIPES)}")
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    if options.scale:
        print(f"{processor()}; rounds: {options.rounds}\n")
        sys.exit(0 if scale.report(options.rounds) else 1)
    zoo = Path(os.environ["GRAPHOPT_ZOO"])
    export_missing(zoo, names)
    if options.optimizer:
        print(f"{processor()}; rounds: {options.rounds}; {optimizers.install_peers()}\n")
        sys.exit(0 if optimizers.report({name: case_folder(zoo, name) for name in names}, options.rounds) else 1)
    peers = find_peers(install_openvino=options.openvino)
    results = {name: race(case_folder(zoo, name), peers, options.threads, options.rounds) for name in names}

    versions = ", ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in peers)
    print(f"{processor()}; float32; threads: {options.threads}; rounds: {options.rounds}; {versions}\n")
    print(table.markdown(results, peers))


if __name__ == "__main__":
    try:
        main()
    except CommandError as error:
        sys.exit(f"bench: {error}")
