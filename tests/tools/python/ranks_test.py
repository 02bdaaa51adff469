"""Several ranks train as one process does."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.tools.python.samples import floats, parse
from tests.tools.python.training import command, save_data, train, weights_of
from tests.training.mpi import process_of_rank

CLASSES = np.random.default_rng(0).integers(3, size=15)
# Batches of 7, 7 and 1: neither two ranks nor three share one evenly, and some get nothing of the last.
RECIPE = "--batch-size 7 --optimizer momentum --lr 0.05 --shuffle"


def network():
    norm = {"scale": floats(4, seed=1), "shift": floats(4, seed=2), "mean": floats(4), "var": np.ones(4, np.float32)}
    return parse(
        """(float[n, 2, 5, 5] x) => (float[n, 3] y) <float ratio = {0.3}, bool on = {1}> {
            c = Conv (x, w)
            b, m, v = BatchNormalization <training_mode = 1> (c, scale, shift, mean, var)
            r = Relu (b)  d = Dropout (r, ratio, on)  f = Flatten (d)  e = Dropout (f, ratio, on)
            y = MatMul (e, head) }""",
        w=floats(4, 2, 3, 3),
        head=floats(36, 3, seed=3) / 6,
        **norm,
    )


def images():
    return save_data(x=floats(15, 2, 5, 5, seed=4) + 3, labels=CLASSES)


def with_loss(nodes, batch="n"):
    return parse(
        f"(float[{batch}, 4] x, int64[{batch}] t) => (float loss) <int64 zero = {{0}}> "
        f"{{ y = MatMul (x, w)  {nodes} }}",
        w=floats(4, 3) / 4,
    )


def assert_alike(model, data, flags, ranks):
    alone = train(model, data, flags)
    expected = weights_of(onnx.load("out.onnx"))
    together = train(model, data, flags, ranks)
    assert together["ranks"] == ranks
    np.testing.assert_allclose(together["losses"], alone["losses"], rtol=1e-4)
    for name, tensor in weights_of(onnx.load("out.onnx")).items():
        np.testing.assert_allclose(tensor, expected[name], rtol=1e-4, atol=1e-5)
    for ours, theirs in zip(together["validation"], alone["validation"], strict=True):
        assert ours == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize(
    ("ranks", "flags"),
    [
        (2, "--no-fallback"),
        (3, "--accumulate 2 --clip-norm 1"),
        (2, "--backend opencl"),
        (2, "--backend reference -O0"),
    ],
)
def test_batch_norm_and_dropout_span_the_ranks(ranks, flags):
    flags += f" --criterion cross-entropy {RECIPE} --epochs 2 --validation-dir data --dump-dir dumps"
    assert_alike(network(), images(), flags, ranks)
    (dump,) = Path("dumps").glob("*-reduce-gradients.onnxtxt")
    assert "StartAllReduce" in dump.read_text()


@pytest.mark.parametrize(
    ("batch", "nodes"),
    [
        ("n", 'loss = SoftmaxCrossEntropyLoss <reduction = "sum"> (y, t)'),
        (7, "k = Constant <value = float[3] {1, 5, 2}> () loss = SoftmaxCrossEntropyLoss <ignore_index = 0> (y, t, k)"),
        ("n", "s = Shape (x) c = Gather (s, zero) f = Cast <to = 1> (c) "
"e = ReduceL2 <keepdims = 0> (y) loss = Div (e, f)"),
        ("n", "m = ReduceMean (y) d = Sub (y, m) e = Abs (d) a = ReduceMean <keepdims = 0> (e) "
              "r = ReduceSumSquare <keepdims = 0> (w) loss = Add (a, r)"),
        ("n", "u = Transpose (y) g = MatMul (u, y) h = Tanh (g) loss = ReduceMean <keepdims = 0> (h)"),
        ("n", "k = Greater (t, zero) p = Compress <axis = 0> (y, k) q = Cos (p) loss = ReduceSum <keepdims = 0> (q)"),
    ],
)  # fmt: skip
def test_a_model_s_own_loss_is_that_of_the_whole_batch(batch, nodes):
    assert_alike(with_loss(nodes, batch), save_data(x=floats(15, 4, seed=1), t=CLASSES), RECIPE, 2)


def test_a_recurrent_model():
    model = parse(
        """(float[n, 4, 2] x) => (float[n, 3] y) { t = Transpose <perm = [1, 0, 2]> (x)
            all, last = GRU <hidden_size = 3> (t, w, r)  y = Squeeze (last, first) }""",
        w=floats(1, 9, 2),
        r=floats(1, 9, 3, seed=1),
        first=np.array([0]),
    )
    assert_alike(model, save_data(x=floats(15, 4, 2), labels=CLASSES), f"--criterion cross-entropy {RECIPE}", 2)


@pytest.mark.parametrize(
    "nodes",
    [
        "[mix] z = Softmax <axis = 0> (y)",
        "u = Transpose (y) [mix] z = MatMul (y, u)",
        "[mix] z = Gather (y, zero)",
        "[mix] z = ReduceMax (y)",
    ],
)
def test_samples_that_meet_otherwise_are_refused_once(nodes):
    model = with_loss(f"{nodes} c = Cos (z) loss = ReduceSum <keepdims = 0> (c)")
    said = train(model, save_data(x=floats(15, 4), t=CLASSES), RECIPE, 2, fails=True)
    assert said.count("cannot be shared among ranks") == 1 and '"mix"' in said


def start(flags):
    """Returns once a checkpoint is there."""
    job = subprocess.Popen(
        command(network(), images(), f"{flags} --steps 100000000", 2),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    while not Path("c").exists():
        assert job.stdout.readline(), job.stderr.read()
    return job


@pytest.mark.parametrize(("sent", "words"), [(signal.SIGKILL, "rank 1"), (signal.SIGTERM, "--resume")])
def test_after_a_rank_is_ended_any_number_of_ranks_goes_on(sent, words):
    flags = "--criterion cross-entropy --batch-size 7 --optimizer sgd --lr 1e-4 --shuffle"
    with start(f"{flags} --checkpoint c --checkpoint-every 2") as job:
        try:
            os.kill(process_of_rank(job.pid, 1), sent)
            assert words in job.communicate(timeout=60)[1]
        finally:
            job.terminate()
    assert job.returncode != 0 and not Path("out.onnx").exists()
    steps = int.from_bytes(Path("c").read_bytes()[16:24], "little") + 3
    expected = train(network(), "data", f"{flags} --steps {steps}")["losses"][-3:]
    for ranks in (1, 3):
        np.testing.assert_allclose(
            train(network(), "data", f"{flags} --steps {steps} --resume c", ranks)["losses"], expected, rtol=1e-3
        )
