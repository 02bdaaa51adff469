"""Turns the rounds of a benchmark into Markdown."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tools.bench.engines import GRAPH_OPT, Round


@dataclass(frozen=True)
class Race:
    rounds: Sequence[Round]
    flops: float | None

    def ratio(self) -> float:
        """graph-opt's time over the faster peer's. Pairing turns of one round cancels slow drifts of the machine."""
        return max(
            statistics.median(turns[GRAPH_OPT].median_ms / turns[peer].median_ms for turns in self.rounds)
            for peer in self.rounds[0]
            if peer != GRAPH_OPT
        )


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column is text and the others are figures."""
    return "\n".join(map(row, [header, ["---", *["---:"] * (len(header) - 1)], *rows]))


def markdown(races: Mapping[str, Race], peers: Sequence[str], peak_gflops: float) -> str:
    engines = [GRAPH_OPT, *peers]
    header = [
        "model",
        *(f"{engine} ms" for engine in engines),
        "floor ms",
        "ratio",
        "first run",
        "compile ms",
        "peak MiB",
    ]

    def medians(race: Race, field: str) -> list[str]:
        return [number(statistics.median(getattr(turns[one], field) for turns in race.rounds)) for one in engines]

    rows = []
    for model, race in races.items():
        floor = number(race.flops / peak_gflops / 1e6) if race.flops else ""
        first_run = statistics.median(
            turns[GRAPH_OPT].first_run_ms / turns[GRAPH_OPT].median_ms for turns in race.rounds
        )
        costs = [" / ".join(medians(race, field)) for field in ("compile_ms", "peak_mib")]
        rows.append([model, *medians(race, "median_ms"), floor, f"{race.ratio():.2f}", f"{first_run:.1f}x", *costs])
    mean = statistics.geometric_mean(race.ratio() for race in races.values())
    rows.append(["geometric mean", *[""] * len(engines), "", f"{mean:.2f}", "", "", ""])
    return grid(header, rows)
