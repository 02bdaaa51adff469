"""Races graph-opt and its peers on a set of models, beside the time that their arithmetic takes at peak."""

import json
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tools.bench.engines import GRAPH_OPT, Round, take_turn
from tools.bench.process import measure
from tools.bench.table import Race

SECONDS_PER_TURN = 0.7


def derive(action: str, case: Path, *flags: str | Path | int) -> float | None:
    """The FLOPs of one run of `case`, or None if it cannot be made."""
    flops: float | None = json.loads(measure([sys.executable, "-m", "tools.bench.cases", action, case, *flags]).output)
    return flops


def runs_per_turn(case: Path, threads: int) -> int:
    return max(3, int(1e3 * SECONDS_PER_TURN / take_turn(GRAPH_OPT, case, threads, 1).median_ms))


def take_rounds(case: Path, peers: Sequence[str], threads: int, rounds: int) -> list[Round]:
    print(f"bench: {case.name}", file=sys.stderr)
    runs = runs_per_turn(case, threads)
    return [{engine: take_turn(engine, case, threads, runs) for engine in (GRAPH_OPT, *peers)} for _ in range(rounds)]


def peak_gflops(peers: Sequence[str]) -> float:
    """The best rate of any engine on one thread, for matrix products that stay in the cache."""
    with tempfile.TemporaryDirectory() as scratch:
        case = Path(scratch, "peak")
        flops = derive("peak", case) or 0
        fastest_ms = min(turn.median_ms for turns in take_rounds(case, peers, 1, 1) for turn in turns.values())
    return flops / fastest_ms / 1e6


def race(cases: Mapping[str, Path], peers: Sequence[str], threads: int, batch: int, rounds: int) -> dict[str, Race]:
    """At a batch other than 1, leaves out the models that cannot take it."""
    races = {}
    for name, source in cases.items():
        with tempfile.TemporaryDirectory() as scratch:
            case = source if batch == 1 else Path(scratch, name)
            flops = (
                derive("flops", case) if batch == 1 else derive("batched", case, "--source", source, "--batch", batch)
            )
            if batch == 1 or flops is not None:
                races[name] = Race(take_rounds(case, peers, threads, rounds), flops)
    return races
