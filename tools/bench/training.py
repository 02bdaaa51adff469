"""A training step, Adam and the gradient of a bias, in graph-opt and in PyTorch; and two ranks beside one.

Both run in float32 with the same number of threads, taking turns for several rounds. Each time is the median over the
rounds, and each ratio the median of the rounds' own ratios, which cancels slow drifts of the machine.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from models.training import vgg
from tools.bench.peer import elapsed_ms
from tools.bench.process import CommandError, measure
from tools.bench.race import processor
from tools.bench.table import grid, number

HEADER = '<ir_version: 10, opset_import: ["": 21, "graphopt": 1]>\n'
MPIRUN = Path(__file__).resolve().parents[2] / "build/env/bin/mpirun"
ACTIVATION = (128, 64, 32, 32)
# The ops of graphopt.Adam's decomposition for one parameter, with what they make of the scalars at step 10.
ADAM_CONSTANTS = """float rate = {0.001}, float step = {10}, float size = {0.001535}, float root = {0.09978},
  float beta1 = {0.9}, float rest1 = {0.1}, float beta2 = {0.999}, float rest2 = {0.001}, float epsilon = {1e-8}"""
ADAM_DECOMPOSITION = """
  a{0} = Mul(m{0}, beta1) b{0} = Mul(g{0}, rest1) M{0} = Add(a{0}, b{0})
  c{0} = Mul(v{0}, beta2) d{0} = Mul(g{0}, g{0}) e{0} = Mul(d{0}, rest2) V{0} = Add(c{0}, e{0})
  f{0} = Sqrt(V{0}) h{0} = Div(f{0}, root) i{0} = Add(h{0}, epsilon)
  j{0} = Div(M{0}, i{0}) k{0} = Mul(j{0}, size) W{0} = Sub(w{0}, k{0})
"""

Turn = Callable[[], float]  # Gives milliseconds.


def graph_opt(*arguments: str | Path | int, ranks: int = 1) -> Any:
    launcher = [str(MPIRUN), "--allow-run-as-root", "-n", str(ranks)] if ranks > 1 else []
    return json.loads(measure([*launcher, os.environ["GRAPH_OPT"], *arguments, "--json"]).output)


def in_torch(run: Callable[[], object], threads: int, runs: int) -> Turn:
    torch.set_num_threads(threads)
    run()

    def turn() -> float:
        torch.set_num_threads(threads)
        return statistics.median(elapsed_ms(run) for _ in range(runs))

    return turn


def in_graph_opt(model: Path, threads: int, runs: int, *flags: str) -> Turn:
    return lambda: float(graph_opt("bench", model, "--threads", threads, "--runs", runs, *flags)["median_ms"])


def race(title: str, turns: Mapping[str, Turn], rounds: int) -> None:
    """The first of `turns` is the one that the others are held against."""
    times = [[turn() for turn in turns.values()] for _ in range(rounds)]
    rows = [
        [
            name,
            number(statistics.median(one[index] for one in times)),
            f"{statistics.median(one[0] / one[index] for one in times):.2f}" if index else "",
        ]
        for index, name in enumerate(turns)
    ]
    print(f"\n### {title}\n\n{grid(['', 'ms', 'graph-opt / this'], rows)}", flush=True)


def train(folder: Path, batch: int, threads: int, steps: int, *flags: str, ranks: int = 1) -> Any:
    data = ["--data-dir", str(folder), "--batch-size", str(batch), "--steps", str(steps)]
    files = [str(folder / "vgg.onnx"), "-o", str(folder / "trained.onnx")]
    return graph_opt(
        "train", *files, *data, "--optimizer", "adam", "--no-fallback", "--threads", threads, *flags, ranks=ranks
    )


def race_ranks(folder: Path, rounds: int) -> None:
    def on(ranks: int) -> Turn:
        return lambda: float(train(folder, vgg.BATCH, 1, 6, ranks=ranks)["median_step_ms"])

    race(f"A step of the VGG at batch {vgg.BATCH}, 1 thread for each rank", {"2 ranks": on(2), "1 rank": on(1)}, rounds)


def race_step(folder: Path, model: vgg.Vgg, threads: int, rounds: int) -> None:
    image = torch.from_numpy(np.load(folder / "image.npy")).contiguous(memory_format=torch.channels_last)
    label = torch.from_numpy(np.load(folder / "label.npy"))
    model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        model(image, label).backward()
        optimizer.step()

    def ours(*flags: str) -> Turn:
        return lambda: float(train(folder, vgg.BATCH, threads, 4, *flags)["median_step_ms"])

    turns = {
        "graph-opt": ours(),
        "PyTorch, channels last, fused Adam": in_torch(step, threads, 3),
        "graph-opt, `--skip winograd`": ours("--skip=winograd"),
    }
    race(f"A step of the VGG at batch {vgg.BATCH}, {threads} threads", turns, rounds)


def race_adam(folder: Path, shapes: Sequence[torch.Size], threads: int, rounds: int) -> None:
    weights = [torch.randn(shape) for shape in shapes]
    for weight in weights:
        weight.grad = torch.randn(weight.shape)
    count = sum(weight.numel() for weight in weights)
    w, g, m, v = (torch.randn(count) for _ in range(4))

    def move_memory() -> None:
        """Reads four arrays and writes three of them, as Adam does, with next to no arithmetic."""
        w.add_(g)
        m.neg_()
        v.neg_()

    def ours() -> float:
        # The update does not depend on the batch, and a small one leaves it most of the step.
        rows = train(folder, 2, threads, 8, "--profile")["profile"]["ops"]
        return float(next(row["total_ms"] for row in rows if row["op"] == "Adam"))

    turns = {
        "graph-opt, within a step": ours,
        "PyTorch, fused": in_torch(torch.optim.Adam(weights, fused=True).step, threads, 7),
        "the memory limit: the same traffic alone": in_torch(move_memory, threads, 7),
    }
    race(f"Adam on the VGG's {count:,} parameters, in place, {threads} threads", turns, rounds)


def race_decomposition(folder: Path, shapes: Sequence[torch.Size], rounds: int) -> None:
    def names(roles: str) -> list[str]:
        return [f"{role}{index}" for role in roles for index in range(len(shapes))]

    def typed(roles: str) -> str:
        types = [f"float{list(shape)}" for shape in shapes] * len(roles)
        return ", ".join(f"{one} {name}" for one, name in zip(types, names(roles), strict=True))

    def write(name: str, body: str) -> Path:
        path = folder / f"{name}.onnxtxt"
        path.write_text(f"{HEADER}adam ({typed('wgmv')}) => ({typed('WMV')}) <{ADAM_CONSTANTS}> {{ {body} }}")
        return path

    fused = write("fused", f"{', '.join(names('WMV'))} = graphopt.Adam(rate, step, {', '.join(names('wgmv'))})")
    decomposed = write("decomposed", "".join(ADAM_DECOMPOSITION.format(index) for index in range(len(shapes))))

    def op_by_op() -> float:
        flags = ("--skip=recognize-adam,fuse-elementwise", "--profile")
        report = graph_opt("bench", decomposed, "--threads", 1, "--runs", 2, *flags)
        if sum(row["calls"] for row in report["profile"]["ops"]) != ADAM_DECOMPOSITION.count("=") * len(shapes):
            raise CommandError("Adam's decomposition did not run op by op; skip the rule that rewrote it")
        return float(report["median_ms"])

    turns = {"graph-opt": in_graph_opt(fused, 1, 5), "its decomposition, op by op": op_by_op}
    race("The same from inputs to outputs, 1 thread", turns, rounds)


def race_bias_gradient(folder: Path, threads: int, rounds: int) -> None:
    for title, order in (("row-major", [0, 1, 2, 3]), ("channels last", [0, 2, 3, 1])):
        stored = [ACTIVATION[axis] for axis in order]
        back = [order.index(axis) for axis in range(len(order))]
        bias = f"{ACTIVATION[1]}, 1, 1"
        model = folder / "bias.onnxtxt"
        model.write_text(
            f"{HEADER}bias (float{stored} stored) => (float[{bias}] db) <int64[3] shape = {{{bias}}}> "
            f"{{ dy = Transpose <perm = {back}> (stored) db = graphopt.BroadcastGrad(dy, shape) }}"
        )
        gradient = torch.randn(stored).permute(back)
        turns = {
            "graph-opt": in_graph_opt(model, threads, 50),
            "`torch.sum`": in_torch(partial(torch.sum, gradient, (0, 2, 3)), threads, 50),
            "graph-opt, `--skip broadcast-add-grad`": in_graph_opt(model, threads, 10, "--skip=broadcast-add-grad"),
        }
        race(f"The gradient of a bias of {list(ACTIVATION)}, {title}, {threads} threads", turns, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench --training", description=__doc__)
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--only", choices=("step", "ranks", "adam", "bias"), help="default: all")
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    print(f"{processor()}; float32; rounds: {options.rounds}; PyTorch {torch.__version__}", flush=True)
    torch.manual_seed(0)
    model = vgg.Vgg()
    shapes = [parameter.shape for parameter in model.parameters()]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        vgg.export(model, folder / "vgg.onnx")
        for name, tensor in zip(("image", "label"), vgg.random_batch(), strict=True):
            np.save(folder / f"{name}.npy", tensor.numpy())
        if options.only in (None, "step"):
            race_step(folder, model, options.threads, options.rounds)
        if options.only in (None, "ranks"):
            race_ranks(folder, options.rounds)
        if options.only in (None, "adam"):
            race_adam(folder, shapes, options.threads, options.rounds)
            race_decomposition(folder, shapes, options.rounds)
        if options.only in (None, "bias"):
            race_bias_gradient(folder, options.threads, options.rounds)


if __name__ == "__main__":
    try:
        main()
    except CommandError as error:
        sys.exit(f"bench: {error}")
