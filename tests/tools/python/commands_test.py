"""optimize, inspect, diff, bisect and load."""

import html
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphopt
from graphopt import _native, _options
from tests.tools.python.samples import assert_same, floats, names, ops, parse, run_python, theirs, transposes


def command(*words):
    return subprocess.run([sys.executable, "-m", "graphopt", *words], capture_output=True, text=True)


def test_a_model_comes_back_as_it_was_given():
    model = transposes()
    before = model.SerializeToString()
    onnx.save(model, "m.onnx")
    proto = graphopt.optimize(model)
    assert ops(proto) == ["Relu", "Tanh"]
    assert_same(model, proto, x=floats(2, 3, 4))
    assert model.SerializeToString() == before
    assert onnx.load_model_from_string(graphopt.optimize(before)) == proto
    assert graphopt.optimize(Path("m.onnx"), "out.onnx").to_proto() == proto == onnx.load("out.onnx")
    loaded = graphopt.load("m.onnx")
    assert graphopt.optimize(loaded).to_proto() == proto
    assert len(loaded.graph.nodes) == 4


@pytest.mark.parametrize(
    ("name", "options", "others"),
    [
        ("optimize", _options.OptimizeOptions, {"output"}),
        ("inspect", _options.InspectOptions, set()),
        ("diff", _options.DiffOptions, set()),
        ("bisect", _options.BisectOptions, {"no_reproducer"}),
    ],
)
def test_each_flag_of_the_command_is_a_keyword(name, options, others):
    lines = command(name, "--help").stdout
    flags = {flag.replace("-", "_") for flag in re.findall(r"^ +(?:-\w, +)?--([\w-]+)", lines, re.MULTILINE)}
    assert flags - {"help", "json", *others} == set(options.__annotations__) - {"extra_passes"}


def test_options_do_what_their_flags_do():
    onnx.save(transposes(), "m.onnx")
    flags = "--input-shape x:2,3,4 --drop-outputs z --target-opset 18 --skip merge-transposes --max-growth 1MB --json"
    expected = json.loads(command("m.onnx", "a.onnx", *flags.split()).stdout)
    options = {"drop_outputs": ["z"], "target_opset": 18, "skip": "merge-transposes", "max_growth": "1MB"}
    _, report = graphopt.optimize("m.onnx", "b.onnx", input_shape={"x": (2, 3, 4)}, return_report=True, **options)
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()
    assert report.data == expected | {"output": "b.onnx"}
    assert theirs(onnx.load("b.onnx")).get_inputs()[0].shape == [2, 3, 4]
    for nothing in ({"level": 0}, {"passes": []}, {"max_rewrites": 0}):
        assert len(ops(graphopt.optimize(transposes(), **nothing))) == 4


def test_it_prints_only_what_is_asked_for(capfd):
    _, report = graphopt.optimize(transposes(), verify=True, input={"x": floats(5, 3, 4)}, return_report=True)
    assert capfd.readouterr() == ("", "")
    assert (report["before"]["nodes"], report["after"]["nodes"]) == (4, 2)
    assert re.search(r"Transpose +2 +0 +-2", str(report))
    assert report["verification"]["runs"] == ['"x" float[5,3,4]']
    graphopt.optimize(transposes(), print_changed=True, time_passes=True)
    printed = capfd.readouterr().out
    assert "+++ after reshape" in printed
    assert "rewrites" in printed


def test_a_notebook_gets_the_page_in_a_frame():
    model = transposes()
    model.graph.node[0].name = '"></iframe><script>alert(1)</script>'
    _, report = graphopt.optimize(model, report="page.html", return_report=True)
    assert report.html == Path("page.html").read_text()
    (inner,) = re.findall(r'srcdoc="([^"<>]*)"', report._repr_html_())
    assert html.unescape(inner).endswith(report.html.partition("<head>")[2])
    assert "<script>alert" not in report.html
    assert graphopt.inspect(model)._repr_html_() is None


def test_failures_are_exceptions_with_the_commands_messages():
    Path("bad.onnx").write_text("<html>")
    for call, kind, words in [
        (lambda: graphopt.optimize("none.onnx"), FileNotFoundError, '"none.onnx"'),
        (lambda: graphopt.optimize("bad.onnx"), graphopt.InputError, "bad.onnx"),
        (lambda: graphopt.optimize(b""), graphopt.InputError, "empty"),
        (lambda: graphopt.optimize(transposes(), skip=["nothing"]), graphopt.UsageError, 'no pass or rule "nothing"'),
        (lambda: graphopt.optimize(transposes(), max_growth="much"), ValueError, "no size"),
        (lambda: graphopt.optimize(transposes(), outputs=["q"]), graphopt.Error, 'no value "q"'),
        (lambda: graphopt.optimize(transposes(), verfy=True), TypeError, "did you mean verify"),
        (lambda: graphopt.optimize(transposes(), ""), graphopt.UsageError, "output cannot be empty"),
        (lambda: graphopt.optimize(transposes(), rules=[len]), TypeError, "rules cannot hold"),
        (lambda: graphopt.optimize(3), TypeError, "not int"),
    ]:
        with pytest.raises(kind, match=words):
            call()


@pytest.mark.parametrize("name", ["-o.onnx", "run", "a b,c=d.onnx", "mod\u00e8le.onnx", "latin\udce9.onnx"])
def test_any_name_is_a_path(name):
    Path(name).write_bytes(transposes().SerializeToString())
    graphopt.optimize(name, "-" + name)
    assert ops(onnx.load_model_from_string(Path("-" + name).read_bytes())) == ["Relu", "Tanh"]


def test_inspect_and_diff():
    product = parse("(float[n, 3] x) => (float[n, 5] y) { y = MatMul (x, w) }", w=floats(3, 5))
    report = graphopt.inspect(product, input_shape={"x": [2, 3]})
    assert (report["flops"], report["parameters"], report["ops"]) == (2 * 2 * 3 * 5, 15, {"MatMul": 1})
    assert not graphopt.diff(transposes(), graphopt.optimize(transposes())).mismatch
    other = transposes()
    other.graph.node[-1].op_type = "Sin"
    report = graphopt.diff(transposes(), other, text=True)
    assert '"z"' in report.mismatch
    assert "Sin" in report["text"]
    assert not report["verification"]["matches"]


def test_a_model_past_2_gib_works_by_path():
    size = 2**29 + 2**20
    model = parse("(int64[1] i) => (float[1] y) { t = Identity (table)  y = Gather (t, i) }")
    table = model.graph.initializer.add(name="table", data_type=onnx.TensorProto.FLOAT, dims=[size])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    Path("big.onnx").write_bytes(model.SerializeToString())
    with Path("table.bin").open("wb") as file:
        file.seek(4 * (size - 1))
        file.write(np.float32(7).tobytes())
    small = graphopt.optimize("big.onnx", "small.onnx")
    assert ops(onnx.load("small.onnx", load_external_data=False)) == ["Gather"]
    assert graphopt.InferenceSession("small.onnx").run(None, {"i": [size - 1]})[0] == [7]
    Path("small.onnx.data").unlink()
    with pytest.raises(graphopt.UnsupportedError, match="2 GiB"):
        small.to_bytes()


def test_it_works_without_onnx():
    onnx.save(transposes(), "m.onnx")
    script = """
        import sys
        sys.modules.update(onnx=None, google=None, ml_dtypes=None, typing_extensions=None)
        for name in [name for name in sys.modules if name.startswith("graphopt.") and name != "graphopt._native"]:
            del sys.modules[name]
        del sys.modules["graphopt"]
        import graphopt
        session = graphopt.InferenceSession(graphopt.optimize("m.onnx"))
        print(session.run(["y"], {"x": np.full((1, 3, 4), 2, np.float32)})[0].sum())
    """
    assert run_python(script) == "24.0\n"


def test_the_command_is_installed():
    assert command("--version").stdout == f"graph-opt {graphopt.__version__}\n"
    assert command("none.onnx").returncode == 1


def test_the_stub_has_the_names_of_the_module():
    stub = Path(graphopt.__file__).with_name("_native.pyi").read_text()
    for name, body in re.findall(r"^class (\w+):(.*(?:\n {4}.*)*)", stub, re.MULTILINE):
        declared = set(re.findall(r"^ {4}(?:def )?([a-z]\w*)[(:]", body, re.MULTILINE))
        assert declared == {member for member in vars(getattr(_native, name)) if not member.startswith("_")}
    assert names(graphopt.load(transposes()).graph.inputs) == ["x"]
