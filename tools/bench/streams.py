"""graph-opt beside ONNX Runtime and OpenVINO on published models whose shapes keep changing, called from Python.

Each turn is a new process. Opening the files and the first call of each is start-up; every later call is timed.
"""

import argparse
import importlib
import importlib.util
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from models.published.workloads import QUANTIZED, WORKLOADS, Array, Call, Feed
from tools.bench import tokens
from tools.bench.table import grid, number

ROOT = Path(__file__).resolve().parents[2]
OURS, JUDGE = "graphopt", "onnxruntime"
# The norm of an error over the norm of ONNX Runtime's result, in the worst call.
TOLERANCE = 1e-3
# Where a code moves by a step, ONNX Runtime differs from itself without its optimizer by up to 0.17.
QUANTIZED_TOLERANCE = 0.25


@dataclass
class Turn:
    start: float = 0.0
    seconds: float = 0.0
    peak_mib: float = 0.0
    results: list[Array] = field(default_factory=list)


def open_session(engine: str, file: Path, threads: int) -> Call:
    module = importlib.import_module(engine)
    if engine == "openvino":
        config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
        compiled = module.Core().compile_model(file, "CPU", config)
        request = compiled.create_infer_request()
        inputs, outputs = ([port.any_name for port in ports] for ports in (compiled.inputs, compiled.outputs))

        def run(feed: Feed) -> Iterable[Array]:
            return list(request.infer(feed, share_inputs=True).values())

    else:
        options = module.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        session = module.InferenceSession(str(file), options)
        inputs, outputs = ([port.name for port in ports] for ports in (session.get_inputs(), session.get_outputs()))
        run = partial(session.run, None)
    return lambda feed: dict(zip(outputs, run({name: feed[name] for name in inputs}), strict=True))


def play(folder: Path, load: Callable[[Path], Call]) -> list[Array]:
    """Copies of samples of the results, which would otherwise count as the engine's memory."""
    results = WORKLOADS[folder.name](lambda file: load(folder / file), np.random.default_rng(0))
    return [result.ravel()[:: 1 + result.size // 50_000].copy() for result in results]


def take_turn(engine: str, folder: Path, threads: int) -> Turn:
    turn = Turn()
    importlib.import_module(engine)

    def load(file: Path) -> Call:
        opened = time.perf_counter()
        session, calls = open_session(engine, file, threads), 0
        turn.start += time.perf_counter() - opened

        def call(feed: Feed) -> Feed:
            nonlocal calls
            started = time.perf_counter()
            outputs = session(feed)
            seconds, calls = time.perf_counter() - started, calls + 1
            turn.start += seconds if calls == 1 else 0
            turn.seconds += seconds if calls > 1 else 0
            return outputs

        return call

    turn.results = play(folder, load)
    turn.peak_mib = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    return turn


def cost_of_new_shapes(folder: Path, threads: int) -> list[tuple[float, float]]:
    """For each call with shapes that its session has not had: its milliseconds, and those of its repeats."""
    pairs = []

    def load(file: Path) -> Call:
        session, seen = open_session(OURS, file, threads), set[object]()

        def timed(feed: Feed) -> float:
            started = time.perf_counter()
            session(feed)
            return 1000 * (time.perf_counter() - started)

        def call(feed: Feed) -> Feed:
            shapes = tuple(array.shape for array in feed.values())
            if seen and shapes not in seen:
                pairs.append((timed(feed), statistics.median(timed(feed) for _ in range(3))))
            seen.add(shapes)
            return session(feed)

        return call

    play(folder, load)
    return pairs


def race(folder: Path, engines: list[str], threads: int, rounds: int) -> dict[str, list[Turn]]:
    """A peer that fails, or whose results are off, is left out."""
    turns: dict[str, list[Turn]] = {engine: [] for engine in engines}
    tolerance = QUANTIZED_TOLERANCE if folder.name in QUANTIZED else TOLERANCE
    for _ in range(rounds):
        for engine in list(turns):
            try:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    turns[engine].append(pool.submit(take_turn, engine, folder, threads).result())
                for actual, expected in zip(turns[engine][-1].results, turns[JUDGE][0].results, strict=True):
                    if not np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected):
                        raise ValueError(f"{engine} is off on {folder.name}")
            except Exception as error:
                if engine in (OURS, JUDGE):
                    raise
                print(f"{engine} is left out of {folder.name}: {' '.join(str(error).split())[:100]}", file=sys.stderr)
                del turns[engine]
    return turns


def report(folders: list[Path], peers: list[str], threads: int, rounds: int) -> str:
    rows, ratios = [], []
    for folder in folders:
        turns = race(folder, [*peers, OURS], threads, rounds)
        seconds, start, memory = (
            {engine: statistics.median(getattr(turn, measure) for turn in own) for engine, own in turns.items()}
            for measure in ("seconds", "start", "peak_mib")
        )
        ratios.append([of[OURS] / min(of[peer] for peer in of if peer != OURS) for of in (seconds, start, memory)])
        new = cost_of_new_shapes(folder, threads)
        extra = ""
        if new:
            extra = (
                f"{statistics.median(a - b for a, b in new):.2f} ms, {statistics.median(a / b for a, b in new):.2f}x"
            )
        times = [number(seconds[engine]) if engine in seconds else "" for engine in (OURS, *peers)]
        rows.append([folder.name, *times, *(f"{ratio:.2f}" for ratio in ratios[-1]), extra])
    means = [f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios, strict=True)]
    rows.append(["geometric mean", *[""] * (1 + len(peers)), *means, ""])
    return grid(["workload", *(f"{one} s" for one in (OURS, *peers)), "ratio", "start-up", "memory", "new shape"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench --workloads", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(WORKLOADS)}; by default the float ones"
    )
    parser.add_argument("--quantized", action="store_true", help="the quantized ones instead")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--openvino", action="store_true", help="install OpenVINO; once installed it always takes part")
    parser.add_argument("--tokens", action="store_true", help="instead, a token of smollm2 beside the memory's speed")
    options = parser.parse_args()
    usual = [name for name in WORKLOADS if (name in QUANTIZED) == options.quantized]
    names = ["smollm2"] if options.tokens else options.names or usual
    if unknown := [name for name in names if name not in WORKLOADS]:
        parser.error(f"unknown workloads: {', '.join(unknown)}; choose from {', '.join(WORKLOADS)}")
    hub = Path(os.environ["GRAPHOPT_HUB"])
    if missing := [name for name in names if not (hub / name).exists()]:
        subprocess.run([ROOT / "dev", "fetch-models", hub, *missing], stdout=sys.stderr, check=True)
    if options.tokens:
        print(tokens.report(hub / "smollm2" / "model.onnx", partial(open_session, OURS), options.threads))
        return
    if options.openvino and not importlib.util.find_spec("openvino"):
        command = ["pip", "install", "--quiet", "--no-deps", "--target", os.environ["GRAPHOPT_PEERS"], "openvino"]
        subprocess.run([sys.executable, "-m", *command], check=True)
    peers = [JUDGE, "openvino"] if options.openvino or importlib.util.find_spec("openvino") else [JUDGE]
    print("Ratios are graph-opt's over the best peer's. A new shape is the median first call against its repeats.\n")
    print(report([hub / name for name in names], peers, options.threads, options.rounds))


if __name__ == "__main__":
    main()
