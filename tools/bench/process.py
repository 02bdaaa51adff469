"""Runs a command and says what it cost."""

import os
import shlex
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Usage:
    output: bytes
    wall_seconds: float
    cpu_seconds: float
    peak_mib: float


class CommandError(Exception):
    pass


def measure(arguments: Sequence[str | Path | int], *, quiet: bool = False) -> Usage:
    """A child's peak memory starts at its parent's, so the caller must import no large library."""
    command = [str(argument) for argument in arguments]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL if quiet else None) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise CommandError(f"exit status {process.returncode} from {shlex.join(command)}")
    return Usage(output, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
