"""Optimizes and verifies the bundled model, then times it with and without the rewrites. Run it as `./dev demo`."""

import json
import subprocess
import sys
from pathlib import Path

GRAPH_OPT = "build/bin/graph-opt"
MODEL = "models/matting_small.onnx"
OUTPUT = Path("build/demo/matting_small.onnx")


def median_ms(*options: str) -> float:
    result = subprocess.run([GRAPH_OPT, "bench", MODEL, "--json", *options], check=True, stdout=subprocess.PIPE)
    return float(json.loads(result.stdout)["median_ms"])


def main() -> None:
    OUTPUT.parent.mkdir(parents=True, exist_ok=True)
    command = [GRAPH_OPT, MODEL, "-o", str(OUTPUT), "--verify"]
    print("$", *command, flush=True)
    subprocess.run(command, check=True)

    without, with_rewrites = median_ms("-O0"), median_ms()
    print("\nMedian latency on oneDNN")
    print(f"  without rewrites (-O0) {without:8.2f} ms")
    print(f"  with rewrites          {with_rewrites:8.2f} ms  ({without / with_rewrites:.2f}x)")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:  # graph-opt has said why.
        sys.exit(error.returncode)
