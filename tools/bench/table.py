"""Turns the rounds of a benchmark into Markdown."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

from tools.bench.engines import GRAPH_OPT, Round


def ratio(rounds: Sequence[Round], peer: str) -> float:
    """graph-opt's time over the peer's. Pairing turns of one round cancels slow drifts of the machine."""
    return statistics.median(turns[GRAPH_OPT].median_ms / turns[peer].median_ms for turns in rounds)


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column is text and the others are figures."""
    return "\n".join(map(row, [header, ["---", *["---:"] * (len(header) - 1)], *rows]))


def markdown(results: Mapping[str, Sequence[Round]], peers: Sequence[str]) -> str:
    engines = [GRAPH_OPT, *peers]
    header = ["model", *(f"{engine} ms" for engine in engines), *(f"ratio to {peer}" for peer in peers)]
    header += ["compile ms", "peak MiB"]
    lines = [grid(header, [])]

    def medians(rounds: Sequence[Round], field: str) -> list[str]:
        return [number(statistics.median(getattr(turns[engine], field) for turns in rounds)) for engine in engines]

    for model, rounds in results.items():
        ratios = [f"{ratio(rounds, peer):.2f}" for peer in peers]
        costs = [" / ".join(medians(rounds, field)) for field in ("compile_ms", "peak_mib")]
        lines.append(row([model, *medians(rounds, "median_ms"), *ratios, *costs]))
    means = [f"{statistics.geometric_mean(ratio(rounds, peer) for rounds in results.values()):.2f}" for peer in peers]
    lines.append(row(["geometric mean", *[""] * len(engines), *means, "", ""]))
    lines.append("\nA ratio under 1 means that graph-opt is faster.")
    lines.append(
        f"Compile time and peak memory are given as {' / '.join(engines)}; a peer's memory leaves out Python's."
    )
    return "\n".join(lines)
