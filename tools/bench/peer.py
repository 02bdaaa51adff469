"""Times one model in ONNX Runtime or OpenVINO, and prints the JSON that `graph-opt bench --json` would."""

import argparse
import importlib
import json
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
Run = Callable[[], object]


def compile_onnxruntime(ort: Any, model: Path, feed: Feed, threads: int) -> Run:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feed)


def compile_openvino(ov: Any, model: Path, feed: Feed, threads: int) -> Run:
    core = ov.Core()
    graph = core.read_model(model)
    graph.reshape({name: list(value.shape) for name, value in feed.items()})
    # Left alone, OpenVINO computes in bfloat16 or float16 where the CPU can.
    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(graph, "CPU", config).create_infer_request()
    return lambda: request.infer(feed, share_inputs=True, share_outputs=True)


COMPILERS = {"onnxruntime": compile_onnxruntime, "openvino": compile_openvino}


def elapsed_ms(run: Run) -> float:
    start = time.perf_counter()
    run()
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=COMPILERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("--input-dir", type=Path, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--runs", type=int, required=True)
    options = parser.parse_args()

    # The interpreter's memory is no fault of the peer's; its library and the inputs count, as they do for graph-opt.
    interpreter_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    library = importlib.import_module(options.peer)
    tensors = map(onnx.load_tensor, options.input_dir.glob("input_*.pb"))
    feed = {tensor.name: onnx.numpy_helper.to_array(tensor).copy() for tensor in tensors}

    start = time.perf_counter()
    run = COMPILERS[options.peer](library, options.model, feed, options.threads)
    report = {"compile_ms": 1e3 * (time.perf_counter() - start), "first_run_ms": elapsed_ms(run)}
    report["median_ms"] = statistics.median(elapsed_ms(run) for _ in range(options.runs))
    print(json.dumps(report | {"load_ms": 0, "interpreter_kib": interpreter_kib}))


if __name__ == "__main__":
    main()
