"""InferenceSession, held to ONNX Runtime's."""

import gc
import json
import queue
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import graphopt
from tests.tools.python.samples import conv_batch_norm, floats, ops, parse, theirs, transposes, with_default

MIXED = """(float[n, ?, 3] x, seq(int64[m]) parts, string[k] words, optional(float[2]) maybe, bool flag)
    => (float[n, ?, 3] y, seq(int64[m]) more, string[k] twice, bool has, bool other) <int64[1] one = {1}> {
    y = Neg (x)
    more = SequenceInsert (parts, one)
    twice = StringConcat (words, words)
    has = OptionalHasElement (maybe)
    other = Not (flag) }"""
VAGUE = "(float[n, 3] x) => (float[n, width] y) { y = Concat <axis = 1> (x, x) }"


def ports(found):
    return [(port.name, port.type, port.shape) for port in found]


@pytest.mark.parametrize("model", [parse(MIXED), parse(VAGUE), conv_batch_norm(), with_default()])
def test_it_describes_a_model_as_onnx_runtime_does(model):
    model.producer_name, model.domain, model.doc_string, model.graph.doc_string = "maker", "org.example", "a", "b"
    onnx.helper.set_model_props(model, {"character": "\u4e00\n\u4e8c"})
    ours, expected = graphopt.InferenceSession(model), theirs(model)
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        assert ports(getattr(ours, method)()) == ports(getattr(expected, method)())
    for field, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(expected.get_modelmeta(), field)
    assert ours.get_providers() == expected.get_providers()


@pytest.mark.parametrize("words", [np.array(["a", "\u00e9\u4e00"]), np.array(["a", ""], object), ["x", "yz"]])
@pytest.mark.parametrize("optional", [{}, {"maybe": None}, {"maybe": floats(2)}])
def test_sequences_strings_and_optionals(words, optional):
    feed = {"x": floats(2, 0, 3), "parts": [np.arange(3)], "words": words, "flag": np.array(True)} | optional
    actual = graphopt.InferenceSession(parse(MIXED)).run(None, feed)
    expected = theirs(parse(MIXED)).run(None, feed)
    assert [type(one) for one in actual] == [type(one) for one in expected]
    for one, other in zip(actual[:1] + actual[1] + actual[2:], expected[:1] + expected[1] + expected[2:], strict=True):
        np.testing.assert_array_equal(one, other, strict=True)
    assert not np.shares_memory(actual[1][0], feed["parts"][0])


def test_a_subset_of_outputs_in_any_order():
    feed = {"x": floats(2, 3, 4)}
    session = graphopt.InferenceSession(path_or_bytes=transposes().SerializeToString())
    for wanted in (["z"], ["z", "y"], [], None):
        actual = session.run(output_names=wanted, input_feed=feed)
        np.testing.assert_allclose(actual, theirs(transposes()).run(wanted, feed), rtol=1e-5, atol=1e-6, strict=True)


def test_a_default_can_be_overridden():
    session = graphopt.InferenceSession(with_default())
    for feed in ({"x": floats(2)}, {"x": floats(2), "w": floats(2, seed=1)}, {"x": [1, 2]}):
        np.testing.assert_array_equal(session.run(None, feed), theirs(with_default()).run(None, feed), strict=True)


def test_inputs_of_any_layout():
    x = floats(2, 3, 4)
    unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    session = graphopt.InferenceSession(transposes())
    spread = np.broadcast_to(x[:1], x.shape)
    for given in (np.asfortranarray(x), x[::-1], x[::2], x.astype(">f4"), unaligned, spread, x.tolist()):
        np.testing.assert_array_equal(session.run(["y"], {"x": given})[0], np.maximum(np.float32(given), 0))


def test_a_contiguous_input_is_not_copied():
    session = graphopt.InferenceSession(parse("(float[n] x) => (float[1] y) { y = ReduceMax (x) }"))
    x = np.ones(2_000_000, np.float32)

    def allocated(given):
        tracemalloc.start()
        session.run(None, {"x": given})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert allocated(x) < x.nbytes / 100
    assert allocated(x[::-1]) >= x.nbytes


def test_results_are_the_callers_own():
    model = parse("(float[2] x) => (float[2] x, float[2] w, float[2] y) { y = Add (x, w) }", w=np.float32([1, 2]))
    session, x = graphopt.InferenceSession(model), np.float32([10, 20])
    first = session.run(None, {"x": x})
    for result in session.run(None, {"x": x}):
        result[:] = 0
    last = session.run(None, {"x": x})
    session.run(None, {"x": -x})
    del session
    gc.collect()
    assert np.array(first).tolist() == np.array(last).tolist() == [[10, 20], [1, 2], [11, 22]]


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "int4", "uint4"])
def test_types_that_numpy_lacks(name):
    spelling, number = name.replace("_", ""), onnx.TensorProto.DataType.Value(name.replace("_", "").upper())
    graph = (
        f"({spelling}[3] x) => (float[3] f, {spelling}[3] y) {{ f = Cast <to = 1> (x)  y = Cast <to = {number}> (f) }}"
    )
    x = np.float32([0, 3, 7 if name == "uint4" else -2]).astype(getattr(ml_dtypes, name))
    wide, again = graphopt.InferenceSession(parse(graph)).run(None, {"x": x})
    assert wide.tolist() == x.astype(np.float32).tolist()
    assert (again.dtype, again.tobytes()) == (x.dtype, x.tobytes())


def test_bad_feeds_are_named():
    session, x = graphopt.InferenceSession(transposes()), floats(1, 3, 4)
    session.run(None, {"x": x})
    for wanted, feed, words in [
        (None, {}, 'input "x" was not given'),
        (None, {"x": None}, 'input "x" was not given'),
        (None, {"x": x, "q": x}, 'no input "q"; it has "x"'),
        (["q"], {"x": x}, 'no output "q"; it has "y", "z"'),
        (None, {"x": x.astype(np.float64)}, r"must be float\[n,3,4\], not double\[1,3,4\]"),
        (None, {"x": x[0]}, r"not float\[3,4\]"),
        (None, {"x": np.array([x], object)}, "must hold strings"),
        (None, {"x": np.zeros(3, "datetime64[s]")}, "no tensors of datetime64"),
    ]:
        with pytest.raises(graphopt.InputError, match=words):
            session.run(wanted, feed)
    with pytest.raises(graphopt.InputError, match="int64 cannot hold"):
        graphopt.InferenceSession(parse("(int64[1] x) => (int64[1] y) { y = Neg (x) }")).run(None, {"x": [1.5]})
    with pytest.raises(graphopt.UnsupportedError, match='"Magic" of domain "my"'):
        graphopt.InferenceSession(parse("(float[1] x) => (float[1] y) { y = my.Magic (x) }"))


def profile_of(model, feed, options=None, **keywords):
    options = options or graphopt.SessionOptions()
    options.enable_profiling = True
    session = graphopt.InferenceSession(model, options, **keywords)
    np.testing.assert_allclose(session.run(None, feed), theirs(model).run(None, feed), rtol=1e-4, atol=1e-4)
    return json.loads(Path(session.end_profiling()).read_text())


def test_providers_choose_the_backend():
    model, feed = conv_batch_norm(), {"x": floats(1, 3, 8, 8)}
    kernels = set()
    for provider in graphopt.get_available_providers():
        events = profile_of(model, feed, providers=[provider])
        assert {event["args"]["provider"] for event in events} == {provider}
        assert all(event["dur"] > 0 for event in events if "Conv" in event["args"]["op_name"])
        kernels |= {event["args"]["kernel"] for event in events if "Conv" in event["args"]["op_name"]}
    assert len(kernels) == 3
    absent = ("OpenCLExecutionProvider", {"device_id": "no such device"})
    for first, words in (("CUDAExecutionProvider", "no provider 'CUDA"), (absent, "no OpenCL device")):
        with pytest.warns(UserWarning, match=words):
            session = graphopt.InferenceSession(model, providers=[first, "CPUExecutionProvider"])
        assert session.get_providers() == ["CPUExecutionProvider"]
    with pytest.raises(graphopt.Error, match="no OpenCL device"):
        graphopt.InferenceSession(model, providers=[absent])


@pytest.mark.parametrize("module", [graphopt, onnxruntime])
def test_session_options(module):
    options, feed = module.SessionOptions(), {"x": floats(2, 3, 4)}
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.optimized_model_filepath = "optimized.onnx"
    assert len(profile_of(transposes(), feed, options)) == 1
    assert ops(onnx.load("optimized.onnx")) == ["Relu", "Tanh"]
    options.graph_optimization_level = module.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert len(profile_of(transposes(), feed, options)) > 1


def test_a_dim_can_be_pinned_by_name():
    options = graphopt.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    assert graphopt.InferenceSession(transposes(), options).get_inputs()[0].shape == [2, 3, 4]


def test_bound_buffers():
    session, x, y = graphopt.InferenceSession(transposes()), floats(2, 3, 4), np.zeros((2, 3, 4), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    x *= 2
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(y, np.maximum(x, 0))
    np.testing.assert_allclose(binding.copy_outputs_to_cpu()[0], np.tanh(y), atol=1e-6)
    (value,) = session.run_with_ort_values(["y"], {"x": graphopt.OrtValue.ortvalue_from_numpy(-x)})
    np.testing.assert_array_equal(value.numpy(), np.maximum(-x, 0))
    binding.bind_cpu_input("x", x[:1])
    with pytest.raises(graphopt.InputError, match=r"is float32\[1, 3, 4\], but its buffer is float32\[2, 3, 4\]"):
        session.run_with_iobinding(binding)


def test_run_async():
    session, x, answers = graphopt.InferenceSession(transposes()), floats(1, 3, 4), queue.Queue()
    session.run_async(["y"], {"x": x}, lambda *answer: answers.put(answer), "mine")
    outputs, data, error = answers.get(timeout=60)
    assert (outputs[0].tolist(), data, error) == (np.maximum(x, 0).tolist(), "mine", "")
    session.run_async(["y"], {}, lambda *answer: answers.put(answer), None)
    assert "was not given" in answers.get(timeout=60)[2]


@pytest.mark.parametrize("provider", graphopt.get_available_providers())
def test_a_log_probability_near_0_keeps_its_digits(provider):
    session = graphopt.InferenceSession(parse("(float[3, 37] x) => (y) { y = LogSoftmax (x) }"), providers=[provider])
    x = np.full((3, 37), -22, np.float32)
    x[0, 36] = x[1, [0, 20]] = 0
    x[2] = 5
    expected = [-np.log1p(36 * np.exp(-22)), -np.log(2), -np.log(37)]
    np.testing.assert_allclose(session.run(None, {"x": x})[0].max(axis=1), expected, rtol=1e-5)
