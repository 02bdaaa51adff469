"""Runs the examples, and the command with their rule files and plug-ins: examples_test.py BUILD_FOLDER"""

import json
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "docs/examples"
BUILD = Path(sys.argv.pop(1)).resolve()
PLUGIN = BUILD / "examples/libexample_plugin.so"
BACKEND = BUILD / "examples/libexample_backend.so"
MATTING = ROOT / "models/matting_small.onnx"

SCALED_RELU = "g (float[2,8] x) => (float[2,8] y) <float s = {1.5}> { r = Relu (x)  y = Mul (s, r) }"
LOG_SOFTMAX = "g (float[2,8] x) => (float[2,8] y) { p = Softmax <axis = 0> (x)  y = Log (p) }"


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def model(self, graph):
        return self.write("model.onnxtxt", '<ir_version: 8, opset_import: ["" : 17, "example" : 1]>\n' + graph)

    def execute(self, *command, status=0):
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def report(self, *arguments, status=0):
        return json.loads(self.execute(BUILD / "bin/graph-opt", *arguments, "--json", status=status).stdout)

    def failure(self, *arguments, status=1):
        return self.execute(BUILD / "bin/graph-opt", *arguments, status=status).stderr.splitlines()[-1]


class Programs(Case):
    def test_embedding_runs_the_model(self):
        shape, first = self.execute(BUILD / "examples/embed", MATTING).stdout.split(" starts with ")
        self.assertEqual(shape, "float[1,1,256,256]")
        self.assertAlmostEqual(float(first), 0.533983, places=4)  # From ONNX Runtime.

    def test_custom_rule(self):
        text = self.execute(BUILD / "examples/custom_rule").stdout
        self.assertRegex(text, r"difference = Sub ?\(left, right\)")
        self.assertIn("subtract-negation: 1", text)

    def test_ops_go_by_name_and_a_target_holds_a_rewrite_back(self):
        text = self.execute(BUILD / "examples/by_name").stdout
        self.assertEqual(re.findall(r"= ([\w.]+) ?[<(]", text), ["example.Blur", "Sigmoid", "Mul"])
        self.assertRegex(text, r"times(: int)? = 2")

    def test_the_guides_quote_the_examples(self):
        sources = "".join(path.read_text() for path in EXAMPLES.iterdir())
        for guide in ("cpp-api", "writing-rules", "adding-an-op", "adding-a-backend"):
            blocks = re.findall(r"```(?:cpp|onnx)\n(.*?)```", (ROOT / f"docs/{guide}.md").read_text(), re.DOTALL)
            self.assertTrue(blocks, guide)
            for block in blocks:
                self.assertIn(" ".join(block.split()), " ".join(sources.split()), guide)


class RuleFiles(Case):
    ALGEBRA = ("--rules", EXAMPLES / "algebra.rules")

    def test_rules_are_counted_and_verified(self):
        model = self.model("""g (float[2,8] x) => (float[2,8] y) <float one = {1}> {
                                p = Softmax (x)  l = Log (p)  y = Div (one, l) }""")
        rules = self.report(model, *self.ALGEBRA, "--verify")["rules"]
        self.assertEqual(rules, {"log-of-softmax": 1, "divide-one": 1})

    def test_rules_are_known_to_every_flag(self):
        model = self.model(LOG_SOFTMAX)
        listed = self.report("list", "rules", *self.ALGEBRA)["rules"]
        self.assertIn({"name": "divide-one", "pass": "user-rules", "description": "1 / x is Reciprocal."}, listed)
        for name in ("log-of-softmax", "user-rules"):
            self.assertIn("log-of-softmax", self.report(model, *self.ALGEBRA, "--passes", name)["rules"])
            self.assertNotIn("log-of-softmax", self.report(model, *self.ALGEBRA, "--skip", name)["rules"])
        for command in (["run"], ["bench", "--runs", "1"]):
            self.assertEqual(self.report(*command, model, *self.ALGEBRA)["rules"]["log-of-softmax"], 1)
        other = self.model(LOG_SOFTMAX.replace("Softmax", "Hardmax"))
        (miss,) = self.report(other, *self.ALGEBRA, "--explain", "log-of-softmax")["misses"]
        self.assertIn("must come from Softmax", miss["reason"])

    def test_rules_come_before_the_built_in_ones(self):
        model = self.model("g (float[2,3] x) => (float[2,3] y) { t = Transpose (x)  y = Transpose (t) }")
        pattern = "mine (x) => (y) { t = Transpose (x)  y = Transpose (t) }"
        rules = self.write("my.rules", pattern + " replacement (x) => (x) {}")
        self.assertEqual(self.report(model, "--rules", rules)["rules"], {"mine": 1})

    def test_rules_see_what_the_built_in_ones_made(self):
        model = self.model("""g (float[1,1,2,2] x) => (float[1,1,2,2] y) <float[1,1,1,1] w = {3}, float[1] c = {2}> {
                                t = Conv (x, w)  n = BatchNormalization (t, c, c, c, c)  y = Relu (n) }""")
        self.report(model, "--rules", EXAMPLES / "fused_conv.rules", "-o", "out.onnxtxt")
        text = (self.folder / "out.onnxtxt").read_text()
        self.assertIn("com.microsoft.FusedConv", text)
        self.assertNotIn("BatchNormalization", text)

    def test_a_mistake_names_the_file_and_the_line(self):
        rules = self.write("my.rules", "r (x) => (y) {\n y = Rulu (x) }")
        self.assertIn('"my.rules": line 2: ', self.failure(self.model(LOG_SOFTMAX), "--rules", rules))

    def test_a_wrong_rule_is_caught_and_named(self):
        nodes = " ".join(f"v{i + 1} = {op} (v{i})" for i, op in enumerate(["Identity", "Sin"] * 6 + ["Relu", "Cos"]))
        model = self.model(f"g (float[4,8] v0) => (float[4,8] v14) {{ {nodes} }}")
        rules = self.write("my.rules", "wrong (x) => (y) { y = Relu (x) } replacement (x) => (y) { y = Abs (x) }")
        self.assertIn("nothing was written", self.failure(model, "out.onnx", "--rules", rules, "--verify", status=3))
        self.assertFalse((self.folder / "out.onnx").exists())
        found = self.report("bisect", model, "--rules", rules, status=3)
        self.assertEqual(found["rule"], "wrong")
        self.assertLessEqual(found["reproducer"]["nodes"], 10)
        self.assertEqual(self.report("test", "reproducer")["passed"], 1)
        self.assertEqual(self.report("test", "reproducer", "--rules", rules, status=3)["wrong"], 1)


class Plugins(Case):
    def test_a_rule_makes_an_op_that_loads_and_runs_with_the_plugin(self):
        report = self.report(self.model(SCALED_RELU), "out.onnx", "--plugin", PLUGIN, "--verify")
        self.assertEqual(report["rules"], {"fuse-scaled-relu": 1})
        self.report("run", "out.onnx", "--plugin", PLUGIN)
        self.assertIn("ScaledRelu", self.failure("run", "out.onnx"))

    def test_ops_match_in_a_plugin_with_hidden_symbols(self):
        report = self.report(self.model(SCALED_RELU), "--plugin", BUILD / "examples/libhidden_plugin.so", "--verify")
        self.assertEqual(report["rules"], {"fuse-scaled-relu": 1})

    def test_an_op_verifies_what_a_rule_file_makes(self):
        replacement = "replacement (x) => (y) { y = example.ScaledRelu <scale = -1.0> (x) }"
        rules = self.write("my.rules", "r (x) => (y) { y = Log (x) }" + replacement)
        message = self.failure(self.model(LOG_SOFTMAX), "--rules", rules, "--plugin", PLUGIN, status=4)
        self.assertRegex(message, "pass user-rules broke the graph: .* its scale is -1, but must be at least 0")

    def test_a_pass_runs_and_can_be_skipped(self):
        model = self.model(LOG_SOFTMAX.replace("float", "double"))
        self.assertIn("gives doubles", self.failure(model, "--plugin", PLUGIN))
        self.report(model, "--plugin", PLUGIN, "--skip", "refuse-doubles")

    def test_a_backend_runs_its_own_node(self):
        model = self.model("g (float[9] a, float[9] b, float[9] c) => (float[9] y) { p = Mul (a, b)  y = Add (c, p) }")
        tiny = ("--plugin", BACKEND, "--backend", "tiny", "--no-fallback")
        self.assertEqual(self.report("run", model, *tiny)["rules"], {"select-multiply-add": 1})
        self.assertEqual(self.report("bisect", model, *tiny), {"found": False, "not_compared": []})
        self.assertIn("only multiplies and adds", self.failure("run", self.model(SCALED_RELU), *tiny))
        self.assertIn("tiny", [row["name"] for row in self.report("list", "backends", *tiny[:2])["backends"]])

    def test_a_library_that_is_no_plugin_is_refused(self):
        for library, reason in [
            ("missing.so", "No such file"),
            (MATTING, "cannot be loaded"),
            (BUILD / "lib/libgraphopt_ir.so", "no entry point"),
            (BUILD / "examples/liboutdated_plugin.so", "built for version 0"),
        ]:
            self.assertRegex(self.failure("list", "ops", "--plugin", library), f"{Path(library).name}.*{reason}")


if __name__ == "__main__":
    unittest.main()
