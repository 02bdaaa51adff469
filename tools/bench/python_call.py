"""Times `session.run` from Python, ours and ONNX Runtime's in turns. Run it as `./dev bench --python MODEL`."""

import argparse
import statistics
import timeit
from functools import partial

import numpy as np
import onnxruntime

import graphopt

ROUNDS = 15
SECONDS_PER_TURN = 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="its inputs are floats, and a dynamic dim is taken to be 1")
    path = parser.parse_args().model
    ours, theirs = graphopt.InferenceSession(path), onnxruntime.InferenceSession(path)
    random = np.random.default_rng(0)
    shapes = {port.name: [dim if isinstance(dim, int) else 1 for dim in port.shape] for port in ours.get_inputs()}
    feed = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    calls = [partial(session.run, None, feed) for session in (ours, theirs)]
    for actual, expected in zip(calls[0](), calls[1](), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)

    count = 1 + int(SECONDS_PER_TURN / min(timeit.repeat(calls[1], number=1)))
    rounds = [[timeit.timeit(call, number=count) / count * 1e6 for call in calls] for _ in range(ROUNDS)]
    mine, other = map(statistics.median, zip(*rounds, strict=True))
    print(f"graph-opt {mine:.2f} us, ONNX Runtime {other:.2f} us, ratio {mine / other:.2f}")


if __name__ == "__main__":
    main()
