"""Checks training against PyTorch: gradients, optimizers and fine-tuning; and several ranks against one process."""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial

from tests.models.case import CheckError
from tests.training import digits, ranks
from tests.training.comparison import OPTIMIZERS, ROOT, STEPS, Comparison
from tests.training.mpi import mpirun
from tests.training.subjects import subjects

FOLDER = ROOT / "build/test-training"


def checks(options: argparse.Namespace) -> Iterator[tuple[str, Callable[[], str]]]:
    for subject in subjects(options.shrink):
        if subject.name not in options.names:
            continue
        comparison = Comparison(subject, options.backend, FOLDER / subject.name)
        for runtime in (options.backend, "onnxruntime"):
            yield f"{subject.name}: gradients on {runtime}", partial(comparison.gradients, runtime)
        for optimizer in OPTIMIZERS:
            yield f"{subject.name}: {STEPS} steps of {optimizer}", partial(comparison.steps, optimizer)
        yield f"{subject.name}: planted errors", comparison.planted_errors
    for name, check in (("digits", digits.from_nothing), ("fine-tuning", digits.fine_tuned)):
        if name in options.names:
            yield name, partial(check, options.backend, FOLDER / name)
    if "ranks" in options.names:
        job = ranks.Job(options.backend, FOLDER / "ranks")
        for count in (2, 4):
            yield f"{count} ranks", partial(job.follows, mpirun(count))
    if "hosts" in options.names:
        yield "2 hosts", partial(ranks.on_two_hosts, ranks.Job(options.backend, FOLDER / "hosts"))


def main() -> int:
    known = [*(subject.name for subject in subjects(1)), "digits", "fine-tuning", "ranks", "hosts"]
    parser = argparse.ArgumentParser(prog="./dev test-training", description=__doc__)
    parser.add_argument("names", nargs="*", default=known, metavar="NAME", help=f"of {', '.join(known)}; default: all")
    parser.add_argument("--backend", default="onednn")
    parser.add_argument("--shrink", type=int, default=1, help="divides the width of the VGG's layers")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no check {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    failures = 0
    for name, check in checks(options):
        try:
            verdict, detail = "ok", check()
        except CheckError as error:
            verdict, detail = "FAILED", str(error)
            failures += 1
        print(f"{verdict:8}{name:40}{detail}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
