"""Latency, compile time and peak memory of graph-opt beside ONNX Runtime and OpenVINO.

All run in float32 on the same inputs with the same number of threads, taking turns for several rounds.
With --optimizer or --scale, the optimizer is measured instead, and with --training as the first argument, training.
"""

import argparse
import importlib.metadata
import importlib.util
import itertools
import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from models.zoo.recipes import RECIPES, TOLERANCE_FILE, case_folder
from tools.bench import chart, latency, opencl, optimizers, scale, table
from tools.bench.process import CommandError

DEV = Path(__file__).resolve().parents[2] / "dev"
DEFAULT_MODELS = ("resnet50", "mobilenet_v2", "bert", "matting")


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


def processor() -> str:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return match[1] if match else platform.machine()


def numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def report_latency(cases: dict[str, Path], options: argparse.Namespace) -> None:
    peers = find_peers(install_openvino=options.openvino)
    peak = latency.peak_gflops(peers)
    versions = ", ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in peers)
    print(f"{processor()}, {peak:.0f} GFLOP/s a core; float32; rounds: {options.rounds}; {versions}")
    print("The ratio is graph-opt's time over the faster peer's, and the floor is direct arithmetic at peak.")
    print(f"Compile time and peak memory are graph-opt / {' / '.join(peers)}; a peer's memory leaves out Python's.")
    for index, (batch, threads) in enumerate(itertools.product(options.batch, options.threads)):
        title = f"Batch {batch}, {threads} {'thread' if threads == 1 else 'threads'}"
        races = latency.race(cases, peers, threads, batch, options.rounds)
        print(
            f"\n### {title}\n\n{table.markdown(races, peers, peak * threads) if races else 'No model takes it.'}",
            flush=True,
        )
        if options.chart and index == 0 and races:
            options.chart.write_text(chart.svg({name: race.ratio() for name, race in races.items()}, f"{title}: time"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=f"models: {', '.join(RECIPES)}")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("models", nargs="*", metavar="MODEL", default=DEFAULT_MODELS, help="default: %(default)s")
    choice.add_argument("--all", action="store_true", help="every model of the zoo")
    parser.add_argument("--threads", type=numbers, default=[2], metavar="N,...", help="default: 2")
    parser.add_argument("--batch", type=numbers, default=[1], metavar="N,...", help="default: 1")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draws the first table")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--openvino", action="store_true", help="install OpenVINO; once installed it always takes part")
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--optimizer", action="store_true", help="nodes, time and memory beside four other optimizers")
    subject.add_argument("--scale", action="store_true", help="a million nodes, and 4 GiB of weights (16 GiB of disk)")
    subject.add_argument("--opencl", action="store_true", help="the OpenCL backend, beside CLBlast and the CPU backend")
    options = parser.parse_args()
    names = list(RECIPES) if options.all else options.models
    if unknown := [name for name in names if name not in RECIPES]:
        parser.error(f"unknown models: {', '.join(unknown)}; choose from {', '.join(RECIPES)}")
    if min(*options.threads, *options.batch, options.rounds) < 1:
        parser.error("--threads, --batch and --rounds must be at least 1")

    if options.scale:
        print(f"{processor()}; rounds: {options.rounds}\n")
        sys.exit(0 if scale.report(options.rounds) else 1)
    zoo = Path(os.environ["GRAPHOPT_ZOO"])
    if options.opencl:
        export_missing(zoo, opencl.MODELS)
        opencl.report({name: case_folder(zoo, name) for name in opencl.MODELS}, options.threads[0], options.rounds)
        return
    export_missing(zoo, names)
    if options.optimizer:
        print(f"{processor()}; rounds: {options.rounds}; {optimizers.install_peers()}\n")
        sys.exit(0 if optimizers.report({name: case_folder(zoo, name) for name in names}, options.rounds) else 1)
    report_latency({name: case_folder(zoo, name) for name in names}, options)


if __name__ == "__main__":
    try:
        main()
    except CommandError as error:
        sys.exit(f"bench: {error}")
