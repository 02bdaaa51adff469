"""Trainer, held to gradient descent written out in NumPy."""

import numpy as np
import pytest

import graphopt
from tests.tools.python.samples import floats, parse, theirs

BATCHES = [(floats(rows, 3, seed=rows), floats(rows, 1, seed=rows + 10)) for rows in (4, 5, 6)]


def regression():
    return parse(
        """(float[n, 3] x, float[n, 1] target) => (float loss) {
            y = MatMul (x, w)  error = Sub (y, target)  square = Mul (error, error)
            loss = ReduceMean <keepdims = 0> (square) }""",
        w=floats(3, 1),
    )


class Foreign:
    """Like a tensor of PyTorch's."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


@pytest.mark.parametrize(
    "batches",
    [
        lambda: BATCHES,
        lambda: ({"target": target, "x": x} for x, target in BATCHES),
        lambda: ([Foreign(x), Foreign(target)] for x, target in BATCHES),
    ],
)
def test_it_trains_on_any_iterable(batches):
    trainer, w, expected = graphopt.Trainer(regression(), optimizer="sgd", lr=0.1), floats(3, 1), []
    losses = trainer.fit(batches())
    trainer.learning_rate = 0.05
    losses += trainer.fit(batches())
    for rate in (0.1, 0.05):
        for x, target in BATCHES:
            expected.append(np.mean((x @ w - target) ** 2))
            w = w - rate * 2 * x.T @ (x @ w - target) / len(x)
    np.testing.assert_allclose(losses, expected, rtol=1e-5)
    assert (trainer.steps, trainer.parameters) == (6, 3)
    (loss,) = theirs(trainer.model().to_proto()).run(None, {"x": x, "target": target})
    np.testing.assert_allclose(loss, np.mean((x @ w - target) ** 2), rtol=1e-5)


def test_a_checkpoint_goes_on_exactly():
    first, second = graphopt.Trainer(regression(), lr=0.1), graphopt.Trainer(regression())
    first.fit(BATCHES, epochs=2)
    first.save_checkpoint("run.ckpt")
    second.resume("run.ckpt")
    assert (second.steps, second.learning_rate) == (6, pytest.approx(0.1))
    assert second.fit(BATCHES) == first.fit(BATCHES)
    with pytest.raises(graphopt.InputError, match=r"run.ckpt.*optimizer"):
        graphopt.Trainer(regression(), optimizer="sgd").resume("run.ckpt")


def test_mistakes_are_named():
    trainer = graphopt.Trainer(regression())
    for mistake, kind, words in [
        (lambda: graphopt.Trainer(regression(), optimizer="lion"), graphopt.UsageError, "no optimizer"),
        (lambda: trainer.fit(iter(BATCHES), epochs=2), graphopt.UsageError, "used up"),
        (lambda: trainer.step(BATCHES[0][0]), graphopt.InputError, r"the inputs are \['x', 'target'\]"),
        (lambda: setattr(trainer, "learning_rate", -1), graphopt.UsageError, "at least 0"),
        (lambda: trainer.step([BATCHES[0][0] * np.inf, BATCHES[0][1]]), FloatingPointError, "not finite"),
    ]:
        with pytest.raises(kind, match=words):
            mistake()
    assert trainer.steps == 0
