"""Checks graph-opt against ONNX Runtime on models from other projects, which it downloads or exports.

Each model is optimized and the result run in ONNX Runtime; then the original is run on the oneDNN backend.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from tests.models import decoder, engines, hub_models, ocr_models, paddle_pads
from tests.models.case import Case, CheckError, Engine, Outputs, UnavailableError

CASES = [*hub_models.CASES, *ocr_models.CASES, *paddle_pads.CASES, *decoder.CASES]
FOLDER = Path(__file__).resolve().parents[2] / "build/test-models"


def relative_error(where: str, actual: np.ndarray, expected: np.ndarray) -> float:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise CheckError(f"{where} is {actual.dtype}{actual.shape}, expected {expected.dtype}{expected.shape}")
    return float(np.abs(actual.astype(np.float64) - expected).max() / np.abs(expected).max())


def compare(case: Case, engine: Engine, expected_runs: list[Outputs]) -> str:
    errors = []
    for (label, outputs), expected in zip(case.scenario(engine), expected_runs, strict=True):
        if len(outputs) != len(expected):
            raise CheckError(f"{label}: {len(outputs)} outputs, expected {len(expected)}")
        for index, pair in enumerate(zip(outputs, expected, strict=True)):
            error = relative_error(f"{label}: output {index}", *pair)
            if not error <= case.tolerance:  # Written so that NaN fails.
                raise CheckError(f"{label}: output {index} has error {error:.1e}, allowed {case.tolerance:.0e}")
            errors.append(error)
    median = np.median(errors)
    if case.median_tolerance is not None and median > case.median_tolerance:
        raise CheckError(f"the median error is {median:.1e}, allowed {case.median_tolerance:.0e}")
    return f"{len(expected_runs)} runs, largest error {max(errors):.1e}, median {median:.1e}"


def attempt(case: Case, stage: str, action: Callable[[], str]) -> str:
    """Prints how a stage went, and returns the verdict."""
    try:
        verdict, detail = "ok", action()
    except UnavailableError as error:
        verdict, detail = "skipped", str(error)
    except Exception as error:  # Whatever went wrong, the other stages and models still deserve their run.
        verdict, detail = "FAILED", f"{type(error).__name__}: {error}"
    print(f"{verdict:8}{case.name:20}{stage:11}{detail}", flush=True)
    return verdict


class Check:
    """The stages of one case. `reference` comes first; the other two do not depend on each other."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.folder = FOLDER / case.name

    def reference(self) -> str:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.model = self.case.obtain(self.folder)
        self.expected = [outputs for _, outputs in self.case.scenario(engines.onnxruntime(self.model))]
        return str(self.model)

    def optimize(self) -> str:
        optimized = self.folder / "optimized.onnx"
        optimized.unlink(missing_ok=True)
        engines.graph_opt(self.model, "-o", optimized)
        onnx.checker.check_model(optimized)
        summary = compare(self.case, engines.onnxruntime(optimized), self.expected)
        if self.case.inspect:
            self.case.inspect(optimized)
        return summary

    def onednn(self) -> str:
        return compare(self.case, engines.backend("onednn", self.model, self.folder), self.expected)


def main() -> int:
    names = ", ".join(case.name for case in CASES)
    parser = argparse.ArgumentParser(prog="./dev test-models", description=__doc__, epilog=f"models: {names}")
    parser.add_argument("names", nargs="*", metavar="NAME", help="a model, or the first word of several, such as ocr")
    options = parser.parse_args()
    chosen = [] if options.names else CASES
    for name in options.names:
        matches = [c for c in CASES if c.name == name] or [c for c in CASES if c.name.startswith(f"{name}_")]
        if not matches:
            parser.error(f"no model is called {name}; choose from {names}")
        chosen += matches

    verdicts: Counter[str] = Counter()
    for case in chosen:
        check = Check(case)
        verdict = attempt(case, "reference", check.reference)
        if verdict == "ok":
            stages = [attempt(case, "optimize", check.optimize), attempt(case, "onednn", check.onednn)]
            verdict = "FAILED" if "FAILED" in stages else "ok"
        verdicts[verdict] += 1
    print(f"{verdicts['ok']} models passed, {verdicts['FAILED']} failed, {verdicts['skipped']} skipped")
    return int(verdicts["FAILED"] > 0)


if __name__ == "__main__":
    sys.exit(main())
