"""Caches that are handed back, and named state, held to ONNX Runtime."""

import numpy as np
import pytest

import graphopt
from tests.tools.python.samples import floats, parse, theirs

GROWING = """(float[b, 2, s, 4] x, float[b, 2, p, 4] past_key) => (float[b, 2, s, 4] y, float[b, 2, t, 4] present_key) {
    k = Tanh (x)
    present_key = Concat <axis = 2> (past_key, k)
    y = Attention (x, present_key, present_key) }"""
FIXED = """(float[2, 2, 1, 4] x, float[2, 2, 9, 4] past_key, int64[2] at)
    => (float[2, 2, 1, 4] y, float[2, 2, 9, 4] present_key) <int64 one = {1}> {
    present_key = TensorScatter (past_key, x, at)
    count = Add (at, one)
    y = Attention <is_causal = 1> (x, present_key, present_key, , , , count) }"""


class Decoder:
    def __init__(self, graph=GROWING):
        model = parse(graph, 24)
        self.session, self.judge = graphopt.InferenceSession(model), theirs(model)
        self.steps = 0

    def step(self, past):
        feed = {"x": floats(len(past), 2, 1, 4, seed=self.steps), "past_key": past}
        self.steps += 1
        results = self.session.run(None, feed)
        for actual, expected in zip(results, self.judge.run(None, feed | {"past_key": past.copy()}), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)
        return results[1]

    def start(self, steps=3):
        cache = np.zeros((2, 2, 0, 4), np.float32)
        for _ in range(steps):
            cache = self.step(cache)
        return cache


def test_a_cache_that_is_handed_back_grows_in_place():
    decoder = Decoder()
    past = decoder.start()
    before = past.copy()
    present = decoder.step(past)
    assert np.shares_memory(past, present)
    np.testing.assert_array_equal(past, before)


def test_any_other_past_is_right_too():
    decoder = Decoder()
    past = decoder.start()
    present = decoder.step(past)
    before = present.copy()
    for other in (past, present[::-1], present[[1, 1, 0]], present[:, :, :2], present[:, :, 1:], present[:1]):
        decoder.step(decoder.step(other))
    np.testing.assert_array_equal(present, before)


def test_a_cache_may_be_written_to_only_while_nothing_shares_it():
    decoder = Decoder()
    past = decoder.start()
    past[0] *= 2
    present = decoder.step(past)
    for shared in (past, present):
        with pytest.raises(ValueError, match="read-only"):
            shared[0] = 0
    del past, shared
    present[1] = 7
    assert (decoder.step(present)[1, :, :-1] == 7).all()


def test_a_caller_that_hands_nothing_back_gets_plain_arrays():
    decoder = Decoder()
    present = decoder.step(decoder.start().copy())
    assert present.flags.c_contiguous
    assert present.flags.writeable


@pytest.mark.parametrize("graph", [GROWING, FIXED])
def test_a_state_keeps_the_cache(graph):
    decoder = Decoder(graph)
    state = decoder.session.new_state()
    past = np.zeros((2, 2, 9 if graph == FIXED else 0, 4), np.float32)
    for at in range(6):
        feed = {"x": floats(2, 2, 1, 4, seed=at)} | ({"at": np.array([at, at // 2])} if graph == FIXED else {})
        if at == 4:
            state.copy().run(None, feed | {"x": floats(2, 2, 1, 4, seed=99)})
        expected, past = decoder.judge.run(None, feed | {"past_key": past})
        (actual,) = state.run(None, feed)
        np.testing.assert_allclose(actual, expected, atol=1e-5)
        np.testing.assert_allclose(state["past_key"], past, atol=1e-6, strict=True)
    state.reset()
    assert not state


def test_a_state_names_what_it_cannot_link():
    session = graphopt.InferenceSession(parse("(float[2] x) => (float[2] y) { y = Neg (x) }"))
    with pytest.raises(graphopt.InputError, match="give the links"):
        session.new_state()
    with pytest.raises(graphopt.InputError, match="no output 'z'"):
        session.new_state({"x": "z"})
    state = session.new_state({"x": "y"})
    state["x"] = np.array([1, 2], np.float32)
    assert [state.run(["y"], {})[0].tolist() for _ in range(2)] == [[-1, -2], [1, 2]]
