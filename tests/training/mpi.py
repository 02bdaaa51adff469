"""Starts ranks with the Open MPI that `./dev` has installed."""

import os
from pathlib import Path

MPIRUN = Path(__file__).resolve().parents[2] / "build/env/bin/mpirun"


def mpirun(ranks, transport="sm"):
    """By default the ranks talk through shared memory alone."""
    layers = ["--mca", "pml", "ob1", "--mca", "btl", f"self,{transport}"]
    return [MPIRUN, "--allow-run-as-root", "--oversubscribe", *layers, "-n", str(ranks)]


def process_of_rank(launcher, rank):
    """The id of that rank among the descendants of the process `launcher`, or None."""
    for children in Path(f"/proc/{launcher}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            if os.fsencode(f"OMPI_COMM_WORLD_RANK={rank}") in Path(f"/proc/{child}/environ").read_bytes().split(b"\0"):
                return child
            if found := process_of_rank(child, rank):
                return found
    return None
