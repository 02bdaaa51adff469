"""Training a model that has no loss. ONNX Runtime runs the models, and NumPy has the losses and the updates."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphopt
from tests.tools.python.samples import floats, parse, theirs
from tests.tools.python.training import PROGRAM, save_data, train, weights_of

X, W = floats(10, 3, seed=1), floats(3, 4, seed=2)
CLASSES = np.array([0, 3, 1, 2, 2, 0, 1, 3, 3, 0])


def linear(ending="Identity", batch="n"):
    return parse(
        f"(float[{batch}, 3] x) => (float[{batch}, 4] y) {{ p = MatMul (x, w)  q = Reshape (p, s)  y = {ending} (q) }}",
        w=W,
        s=np.array([-1 if batch == "n" else batch, 4]),
    )


def softmax(z):
    e = np.exp(z - z.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def cross_entropy(z, labels):
    """The loss, and its gradient by `z`."""
    counts = labels >= 0
    hot = np.eye(z.shape[-1])[np.where(counts, labels, 0)]
    p = softmax(z)
    return -np.log((p * hot).sum(-1))[counts].mean(), (p - hot) * counts[..., None] / counts.sum()


def mse(z, labels):
    return np.mean((z - labels) ** 2), 2 * (z - labels) / z.size


def bce(z, labels):
    p = 1 / (1 + np.exp(-z))
    return -np.mean(labels * np.log(p) + (1 - labels) * np.log(1 - p)), (p - labels) / z.size


def descend(criterion, batches, rates, clip=np.inf):
    w, losses = W.astype(np.float64), []
    for (x, labels), rate in zip(batches, rates, strict=True):
        loss, dz = criterion(x @ w, labels)
        gradient = x.T @ dz
        w = w - rate * gradient * min(1, clip / np.linalg.norm(gradient))
        losses.append(loss)
    return losses, w


def cut(size, *arrays):
    return [tuple(array[at : at + size] for array in arrays) for at in range(0, len(arrays[0]), size)]


@pytest.mark.parametrize("batch", ["n", 1, 2])
@pytest.mark.parametrize(
    ("name", "criterion", "ending", "labels"),
    [
        ("cross-entropy", cross_entropy, "Identity", CLASSES),
        ("cross-entropy", cross_entropy, "Softmax", np.where(CLASSES == 2, -100, CLASSES)),
        ("cross-entropy", cross_entropy, "LogSoftmax", CLASSES),
        ("mse", mse, "Identity", floats(10, 4, seed=3)),
        ("bce", bce, "Identity", floats(10, 4, seed=3) > 0),
        ("bce", bce, "Sigmoid", softmax(floats(10, 4, seed=3))),
    ],
)
def test_a_criterion_trains_and_leaves_the_interface(name, criterion, ending, labels, batch):
    model = linear(ending, batch)
    report = train(model, save_data(x=X, labels=labels), f"--criterion {name} --optimizer sgd --lr 0.5 --batch-size 4")
    losses, w = descend(criterion, cut(4, X, labels * 1), [0.5] * 3)
    np.testing.assert_allclose(report["losses"], losses, rtol=1e-5)
    trained = onnx.load("out.onnx")
    onnx.checker.check_model(trained, full_check=True)
    assert (trained.graph.input, trained.graph.output) == (model.graph.input, model.graph.output)
    np.testing.assert_allclose(weights_of(trained)["w"], w, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "flags", "axis"), [("5, 4", "", 2), ("4, 5", "--class-axis 1", 1), ("4, 2, 5", "", 1)]
)
def test_classes_may_be_those_of_tokens_or_of_pixels(shape, flags, axis):
    x = floats(3, *map(int, shape.split(",")))
    model = parse(f"(float[n, {shape}] x) => (float[n, {shape}] y) {{ y = Mul (x, w) }}", w=np.ones(1, np.float32))
    scores = np.moveaxis(x, axis, -1)
    labels = np.random.default_rng(0).integers(4, size=scores.shape[:-1])
    report = train(model, save_data(x=x, labels=labels), f"--criterion cross-entropy {flags}")
    np.testing.assert_allclose(report["losses"], [cross_entropy(scores, labels)[0]], rtol=1e-5)


def test_schedule_clipping_accumulation_and_validation():
    labels = np.where(np.arange(10) == 1, -100, CLASSES)
    held_out = floats(7, 3, seed=5), CLASSES[:7]
    rates = [0.25, 0.5, *(0.25 * (1 + np.cos(np.pi * np.arange(4) / 4)))]
    expected, w = descend(cross_entropy, cut(6, X, labels) * 3, rates, clip=0.6)
    score = cross_entropy(held_out[0] @ w, held_out[1])[0], np.mean((held_out[0] @ w).argmax(1) == held_out[1])

    recipe = "--criterion cross-entropy --optimizer sgd --lr 0.5 --warmup 2 --schedule cosine --clip-norm 0.6"
    save_data("held_out", x=held_out[0], labels=held_out[1])
    flags = f"{recipe} --batch-size 3 --accumulate 2 --epochs 3 --validation-dir held_out"
    report = train(linear(), save_data(x=X, labels=labels), flags)
    np.testing.assert_allclose(report["losses"], expected, rtol=1e-5)
    assert [one["step"] for one in report["validation"]] == [2, 4, 6]
    np.testing.assert_allclose([report["validation"][-1][key] for key in ("loss", "accuracy")], score, rtol=1e-5)

    options = {"optimizer": "sgd", "lr": 0.5, "warmup": 2, "schedule": "cosine", "clip_norm": 0.6, "accumulate": 2}
    trainer = graphopt.Trainer(linear(), criterion="cross-entropy", watch=["p"], **options)
    np.testing.assert_allclose(trainer.fit(cut(3, X, labels), 3, cut(4, *held_out)), expected, rtol=1e-5)
    np.testing.assert_allclose(trainer.validations[-1], (6, *score), rtol=1e-5)
    np.testing.assert_allclose(
        trainer.watched["p"], X[9:] @ descend(cross_entropy, (cut(6, X, labels) * 3)[:5], rates[:5], 0.6)[1], rtol=1e-5
    )
    assert trainer.report()["losses"] == pytest.approx(expected) and "accuracy" in repr(trainer.report())
    with pytest.raises(graphopt.UsageError, match="no step 7"):
        trainer.step((X, labels))


def test_a_recipe_resumes_exactly_and_only_as_itself():
    data, recipe = save_data(x=X, labels=CLASSES), "--criterion cross-entropy --lr 0.1 --batch-size 2 --shuffle"
    extras = ["--warmup 4", "--clip-norm 0.5", "--accumulate 2"]
    flags = " ".join([recipe, *extras])
    whole = train(linear(), data, f"{flags} --steps 7")["losses"]
    first = train(linear(), data, f"{flags} --steps 2 --checkpoint c")["losses"]
    assert first + train(linear(), data, f"{flags} --steps 7 --resume c")["losses"] == whole
    for extra, word in zip(extras, ("schedule", "clipping", "data"), strict=True):
        assert f"has the {word}" in train(
            linear(), data, f"{flags.replace(extra, '')} --steps 7 --resume c", fails=True
        )


def test_data_as_people_save_it():
    x = np.arange(30).reshape(10, 3) % 7
    flags = "--criterion cross-entropy --batch-size 4"
    expected = train(linear(), save_data(x=x.astype(np.float32), labels=CLASSES), flags)["losses"]
    np.savez("named.npz", x=x.astype(np.float64), labels=CLASSES.astype(np.uint8), names=np.array(["a", None]))
    np.savez_compressed("placed.npz", np.asfortranarray(x.astype(">i2")), CLASSES[:, None].astype(np.float64))
    Path("apart").mkdir()
    np.savez("apart/x.npz", x.astype(np.float16))
    np.save("apart/labels.npy", np.eye(4, dtype=bool)[CLASSES])
    for index, batch in enumerate(cut(4, x.astype(np.float64), CLASSES.astype(np.int32))):
        (folder := Path(f"sets/test_data_set_{index}")).mkdir(parents=True)
        for position, (name, array) in enumerate(zip(("x", "labels"), batch, strict=True)):
            onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"input_{position}.pb")
    for data in ("named.npz", "placed.npz", "apart"):
        assert train(linear(), data, flags)["losses"] == expected
    assert train(linear(), "sets", "--criterion cross-entropy")["losses"] == expected
    assert graphopt.Trainer(linear(), criterion="cross-entropy").fit(cut(4, x, CLASSES.astype(np.int8))) == expected


@pytest.mark.parametrize(
    ("criterion", "arrays", "words"),
    [
        ("cross-entropy", {"x": X, "labels": CLASSES + 0.5}, "is 0.5, which int64 cannot hold"),
        ("cross-entropy", {"x": X, "labels": CLASSES + 1}, "label 1 is 4, but the model's classes are 0 to 3"),
        ("cross-entropy", {"x": X, "labels": CLASSES - 1}, "label 0 is -1"),
        ("cross-entropy", {"x": X, "labels": softmax(X @ W)}, "not one-hot"),
        ("cross-entropy", {"x": X, "labels": CLASSES[:9]}, "has 9 samples"),
        ("cross-entropy", {"x": X.astype(np.float64) * 1e300, "labels": CLASSES}, "float cannot hold"),
        ("cross-entropy", {"x": X, "y": CLASSES}, 'no "labels.npy"'),
        ("mse", {"x": X, "labels": CLASSES}, "takes labels of float[n,4]"),
        ("bce", {"x": X, "labels": X @ W}, "from 0 to 1"),
    ],
)
def test_wrong_data_is_named_before_any_step(criterion, arrays, words):
    assert words in train(linear(), save_data(**arrays), f"--criterion {criterion}", fails=True)
    assert not Path("out.onnx").exists()


def test_a_damaged_archive_is_named():
    np.savez_compressed("data.npz", x=X, labels=CLASSES)
    whole = Path("data.npz").read_bytes()
    for damaged in (whole[:-30], whole[:90] + b"\xff" * 8 + whole[98:], b""):
        Path("data.npz").write_bytes(damaged)
        assert 'cannot read "data.npz"' in train(linear(), "data.npz", "--criterion cross-entropy", fails=True)


def test_patterns_pick_weights_and_literals_are_left_alone():
    tensors = {"body.w": W, "head.w": floats(4, 4), "head.b": floats(4), "half": np.array(0.5, np.float32)}
    tensors["mask"] = np.array([0, 0, 0, -1e9], np.float32)
    model = parse(
        """(float[n, 3] x) => (float[n, 4] y) { a = MatMul (x, "body.w")  b = Mul (a, half)
            c = Gemm (b, "head.w", "head.b")
            d = Add (c, mask)  y = Softmax (d) }""",
        **tensors,
    )
    data = save_data(x=X, labels=softmax(X @ W))
    for flags, moved in [
        ("", "body.w head.w head.b"),
        ("--wrt head.*", "head.w head.b"),
        ("--wrt *.w,head.w,half", "body.w head.w half"),
    ]:
        train(model, data, f"--criterion mse {flags}")
        after = weights_of(onnx.load("out.onnx"))
        assert [name for name, before in tensors.items() if not np.array_equal(before, after[name])] == moved.split()


@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_recurrent_gradients_follow_differences_in_onnx_runtime(op, gates):
    tensors = {
        "w": floats(2, gates * 2, 3) / 2,
        "r": floats(2, gates * 2, 2, seed=1) / 2,
        "b": floats(2, gates * 4, seed=2) / 2,
    }

    def model(**changed):
        return parse(
            f"""(float[t, n, 3] x, int32[n] lengths) => (float loss) {{
                y = {op} <direction = "bidirectional", hidden_size = 2> (x, w, r, b, lengths)
                loss = ReduceSumSquare <keepdims = 0> (y) }}""",
            **{**tensors, **changed},
        )

    feed = {"x": floats(4, 3, 3, seed=3), "lengths": np.array([4, 2, 3], np.int32)}
    onnx.save(model(), "model.onnx")
    subprocess.run([PROGRAM, "grad", "model.onnx", "-o", "grad.onnx"], check=True, capture_output=True)
    onnx.checker.check_model("grad.onnx", full_check=True)
    written = theirs(onnx.load("grad.onnx")).run([f"{name}_grad" for name in tensors], feed)
    trainer = graphopt.Trainer(model(), optimizer="sgd", lr=1)
    trainer.step(feed)
    trained = weights_of(trainer.model().to_proto())
    for (name, tensor), gradient in zip(tensors.items(), written, strict=True):
        np.testing.assert_allclose(tensor - trained[name], gradient, atol=1e-5)
        nudge = 1e-2 * np.sign(gradient)
        above, below = (theirs(model(**{name: tensor + sign * nudge})).run(None, feed)[0] for sign in (1, -1))
        assert (above - below) / 2 == pytest.approx((gradient * nudge).sum(), rel=5e-3)
