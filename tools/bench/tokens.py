"""What a token of SmolLM2 takes, beside what reading its weights and its cache from memory must take."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from models.published.workloads import Call, empty_cache, next_cache
from tools.bench.table import grid

LAYERS, HEADS = 30, 3
POSITIONS = (50, 2000)
TOKENS = 40


def bandwidth(threads: int) -> float:
    """The most bytes a second that NumPy reads, from arrays that no cache holds."""
    arrays = [np.ones(2**28, np.uint8) for _ in range(threads)]
    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(15):
            started = time.perf_counter()
            list(pool.map(np.max, arrays))
            seconds.append(time.perf_counter() - started)
    return sum(array.nbytes for array in arrays) / min(seconds)


def report(file: Path, open_session: Callable[[Path, int], Call], threads: int) -> str:
    model, random = open_session(file, threads), np.random.default_rng(0)
    caches = dict.fromkeys(POSITIONS, empty_cache(LAYERS, HEADS))

    def step(position: int, length: int) -> float:
        past = next(iter(caches[position].values())).shape[2]
        feed = {
            "input_ids": random.integers(300, 5000, (1, length)),
            "attention_mask": np.ones((1, past + length), np.int64),
            "position_ids": np.arange(past, past + length)[None],
        }
        started = time.perf_counter()
        outputs = model(feed | caches[position])
        seconds = time.perf_counter() - started
        caches[position] = next_cache(outputs)
        return seconds

    for position in POSITIONS:
        step(position, position - TOKENS // 2)
    rounds = [[step(position, 1) for position in POSITIONS] for _ in range(TOKENS)]
    # The weights are packed in half the size of their file.
    weights, speed, rows = file.stat().st_size / 2, bandwidth(threads), []
    for position, times in zip(POSITIONS, zip(*rounds, strict=True), strict=True):
        read = weights + position * sum(array[0, :, 0].nbytes for array in caches[position].values())
        seconds = statistics.median(times)
        rows.append([str(position), f"{1000 * seconds:.1f}", f"{read / 1e6:.0f}", f"{read / seconds / speed:.0%}"])
    return grid(["position", "ms", "MB read", f"share of {speed / 1e9:.0f} GB/s"], rows)
