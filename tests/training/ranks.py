"""Ranks follow one process: on this machine, and on two hosts that are network namespaces joined by a virtual cable."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from tests.models.case import CheckError
from tests.training.comparison import require
from tests.training.digits import prepare_small_net
from tests.training.mpi import mpirun, process_of_rank

STEPS = 30
# These addresses are reserved for documentation, and exist only within the two namespaces.
NETWORK = "192.0.2"
# mpirun takes it for ssh. Under a name of its own, the second host shares no memory with the first.
AGENT = """#!/bin/sh
shift
exec ip netns exec {namespace} unshare --uts sh -c "hostname second && $*"
"""

Words = Sequence[str | Path]


class Job:
    """An epoch is 21 batches of 64 and one of 3, so one of four ranks gets nothing of its last."""

    def __init__(self, backend: str, folder: Path) -> None:
        self.folder = folder
        recipe = ["--backend", backend, "--batch-size=64", "--optimizer=momentum", "--lr=0.001", "--json"]
        self.words = [os.environ["GRAPH_OPT"], *prepare_small_net(folder), *recipe, "-o", folder / "trained.onnx"]

    def losses(self, launcher: Words, *flags: str | Path) -> np.ndarray:
        result = subprocess.run([*launcher, *self.words, *flags], capture_output=True, text=True, timeout=300)
        if result.returncode != 0:
            raise CheckError(f"exit status {result.returncode}\n{result.stderr.strip()}")
        return np.array(json.loads(result.stdout)["losses"])

    def follows(self, launcher: Words) -> str:
        together, alone = (self.losses(start, f"--steps={STEPS}") for start in (launcher, []))
        return require("a loss", np.abs(together / alone - 1).max(), 1e-4)

    def survives(self, launcher: Words) -> str:
        (checkpoint := self.folder / "killed.ckpt").unlink(missing_ok=True)
        flags = ["--steps=1000000", "--checkpoint-every=1", "--checkpoint", checkpoint]
        with subprocess.Popen(
            [*launcher, *self.words, *flags], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as job:
            try:
                while not checkpoint.exists() and job.poll() is None:
                    time.sleep(0.01)
                os.kill(process_of_rank(job.pid, 1), signal.SIGKILL)
                message = job.communicate(timeout=60)[1]
            finally:
                job.terminate()
        if job.returncode == 0 or not message:
            raise CheckError("the job did not say that it lost a rank")
        step = int.from_bytes(checkpoint.read_bytes()[16:24], "little")
        resumed = self.losses([], f"--steps={step + 3}", "--resume", checkpoint)
        alone = self.losses([], f"--steps={step + 3}")[-3:]
        return f"one process went on from step {step}: {require('a loss', np.abs(resumed / alone - 1).max(), 1e-4)}"


def ip(words: str) -> None:
    if (result := subprocess.run(["ip", *words.split()], capture_output=True, text=True)).returncode != 0:
        raise CheckError(f"ip {words}: {result.stderr.strip()}; making network namespaces takes root")


@contextmanager
def two_hosts(folder: Path) -> Iterator[Words]:
    """Gives the words that start a rank on each."""
    names = [f"graphopt-{os.getpid()}-{host}" for host in (1, 2)]
    with ExitStack() as undo:
        for name in names:
            ip(f"netns add {name}")
            undo.callback(ip, f"netns delete {name}")
        ip(f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}")
        for host, name in enumerate(names, 1):
            for words in (f"address add {NETWORK}.{host}/24 dev cable", "link set cable up", "link set lo up"):
                ip(f"-n {name} {words}")
        (agent := folder / "agent").write_text(AGENT.format(namespace=names[1]))
        agent.chmod(0o755)
        hosts = ["--host", f"{NETWORK}.1,{NETWORK}.2", "--bind-to", "none", "--prtemca", "plm_ssh_agent", agent]
        yield ["ip", "netns", "exec", names[0], *mpirun(2, "tcp"), *hosts]


def on_two_hosts(job: Job) -> str:
    with two_hosts(job.folder) as launcher:
        return f"{job.follows(launcher)}; after a kill, {job.survives(launcher)}"
