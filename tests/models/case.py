"""What a model test consists of."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Feed = dict[str, np.ndarray]
Outputs = list[np.ndarray]
Engine = Callable[[Feed], Outputs]
# Drives an engine, and yields a label and the outputs of each run. It may feed outputs back in.
Scenario = Callable[[Engine], Iterator[tuple[str, Outputs]]]


class CheckError(Exception):
    """graph-opt failed, or its result is wrong."""


class UnavailableError(Exception):
    """An optional file cannot be had."""


@dataclass(frozen=True)
class Case:
    name: str
    obtain: Callable[[Path], Path]  # Fetches or makes the model, given a folder for whatever it wants to keep.
    scenario: Scenario
    tolerance: float = 1e-3  # The largest error allowed, as a share of the output's largest magnitude.
    median_tolerance: float | None = None  # A tighter bound that half of the outputs must meet.
    inspect: Callable[[Path], None] | None = None  # Raises CheckError if the optimized file has the wrong form.


def at_sizes(make_feed: Callable[..., Feed], *sizes: tuple[int, ...]) -> Scenario:
    """One run for each size, on the inputs of `make_feed(random, *size)`."""

    def scenario(engine: Engine) -> Iterator[tuple[str, Outputs]]:
        for size in sizes:
            yield f"size {size}", engine(make_feed(np.random.default_rng(0), *size))

    return scenario
