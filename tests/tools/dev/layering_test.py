import unittest
from pathlib import Path

from tests.tools.dev.checkout import make_checkout
from tools.dev.layering import layout_violations, violations

HEADERS = dict.fromkeys(["ir/ops/common/strided.h", "backends/onednn/conv.h", "backends/reference/step.h"], "")
HEADERS["ir/onnx/opsets.h"] = '#include "onnx/onnx_pb.h"\n'
HEADERS["ir/internal_headers.txt"] = "# A comment.\nsupport/hash_map.h\nsupport/pages.h\n"
HEADERS["ir/support/hash_map.h"] = "#include <boost/unordered/unordered_flat_map.hpp>\n"

ALLOWED = [
    ("ir/ops/movement/pad.cc", '"ir/ops/common/strided.h"'),
    ("ir/ops/movement/pad.cc", "<vector>"),
    ("ir/onnx/import.cc", '"onnx/checker.h"'),
    ("ir/onnx/import.cc", '"ir/onnx/opsets.h"'),
    ("passes/graph/cse.cc", '"graphopt/ir/graph.h"'),
    ("passes/graph/cse.cc", '"ir/support/hash_map.h"'),
    ("passes/include/graphopt/passes/rule.h", '"absl/status/status.h"'),
    ("backends/onednn/movement/pad.cc", "<oneapi/dnnl/dnnl.hpp>"),
    ("backends/onednn/movement/pad.cc", '"graphopt/backends/onednn.h"'),
    ("backends/onednn/movement/pad.cc", '"graphopt/backends/registry.h"'),
    ("backends/onednn/movement/pad.cc", '"ir/support/pages.h"'),
    ("backends/onednn/parallel.cc", '"oneapi/tbb/info.h"'),
    ("tests/ir/onnx/import_test.cc", "<google/protobuf/message.h>"),
]

FORBIDDEN = [
    ("ir/graph/graph.cc", '"graphopt/passes/rule.h"', "ir must not depend on passes"),
    ("lowering/runtime/plan.cc", '"backends/onednn/conv.h"', "lowering must not depend on backends"),
    ("passes/graph/cse.cc", '"tests/harness.h"', "must not depend on tests"),
    ("passes/graph/cse.cc", '"graphopt/base/check.h"', "base is not a layer"),
    ("ir/graph/graph.cc", "<boost/optional.hpp>", "only ir/support/hash_map.h may use Boost"),
    ("ir/graph/graph.cc", '"onnx/onnx_pb.h"', "only ir/onnx may use ONNX"),
    ("tools/main.cc", "<google/protobuf/message.h>", "only ir/onnx may use Protobuf"),
    ("tools/main.cc", '"ir/onnx/opsets.h"', "only ir/onnx may use ONNX"),
    ("backends/reference/step.cc", "<dnnl.hpp>", "only backends/onednn may use oneDNN"),
    ("ir/ops/movement/pad.cc", '"hwy/highway.h"', "only backends/onednn may use Highway"),
    ("backends/onednn/movement/pad.cc", "<CL/opencl.hpp>", "only backends/opencl may use OpenCL"),
    ("backends/onednn/movement/pad.cc", '"backends/reference/step.h"', "must not depend on the reference backend"),
    ("backends/onednn/movement/pad.cc", '"graphopt/backends/reference.h"', "must not depend on the reference backend"),
    ("backends/opencl/pad.cc", '"ir/ops/common/strided.h"', "it is private to ir"),
    ("backends/toolchain.cc", '"backends/onednn/conv.h"', "it is private to the onednn backend"),
    ("ir/graph/builder.cc", '"ir/onnx/envelope.h"', "the core of ir must not depend on ir/onnx"),
    ("ir/include/graphopt/ir/graph.h", '"ir/support/pages.h"', "must not include a private one"),
    ("backends/onednn/conv/pooling.cc", '"oneapi/tbb/info.h"', "only backends/onednn/parallel.cc may use oneTBB"),
    ("ir/include/graphopt/ir/graph.h", '"ir/ops/common/strided.h"', "must not include a private one"),
    ("ir/include/graphopt/ir/onnx/import.h", '"onnx/onnx_pb.h"', "must not expose ONNX"),
    ("ir/include/graph.h", "<vector>", "belong in ir/include/graphopt/ir"),
    ("ir/ops/common/pad.cc", '"strided.h"', "by its path from the root"),
    ("ir/graph/graph.cc", '"ir/../passes/driver.h"', "by its path from the root"),
    ("passes/graph/cse.cc", '"ir/include/graphopt/ir/graph.h"', "as graphopt/<layer>"),
]


class LayeringTest(unittest.TestCase):
    def messages(self, path: str, include: str) -> list[str]:
        root = make_checkout(self, HEADERS | {path: f"#include {include}\n"})
        return list(violations(root, [Path(path)]))

    def test_allowed_includes_pass(self) -> None:
        for path, include in ALLOWED:
            with self.subTest(path=path, include=include):
                self.assertEqual(self.messages(path, include), [])

    def test_forbidden_includes_name_the_line_and_the_rule(self) -> None:
        for path, include, rule in FORBIDDEN:
            with self.subTest(path=path, include=include):
                (message,) = self.messages(path, include)
                self.assertIn(f"{path}:1:", message)
                self.assertIn(rule, message)

    def test_crowded_folders_and_unused_internal_headers_are_named(self) -> None:
        files = {f"passes/rules/rule{i}.cc": '#include "ir/support/hash_map.h"\n' for i in range(26)}
        root = make_checkout(self, HEADERS | files)
        crowded, unused = layout_violations(root, list(map(Path, files)))
        self.assertIn("passes/rules: error: holds 26 sources", crowded)
        self.assertIn("no other layer includes ir/support/pages.h", unused)
