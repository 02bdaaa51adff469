"""Uses reports in headless Chromium, as a reader would. The one argument is the graph-opt that writes them."""

import itertools
import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tests.tools.report.browser import Browser, find_chromium

# CTest reports this status as a skip.
SKIPPED = 77
MATTING = Path(__file__).resolve().parents[3] / "models/matting_small.onnx"

# Each name as it is in the file, and as the page must show it.
HOSTILE_NAMES = {
    b"</script><script>window.hacked=1</script>": "</script><script>window.hacked=1</script>",
    b"<!--<script>": "<!--<script>",
    b'"\'><img src=x onerror="window.hacked=1">': '"\'><img src=x onerror="window.hacked=1">',
    b"&amp; \\ ${x} `": "&amp; \\ ${x} `",
    b"line\nbell\x07zero\x00": "line\\x0abell\\x07zero\\x00",
    b"bad\xff\xc0bytes": "bad\\xff\\xc0bytes",
    "שלום".encode(): "שלום",
    "zero\u200bwidth".encode(): "zero\\u{200b}width",
    "left\u202eright\u200f".encode(): "left\\xe2\\x80\\xaeright\\u{200f}",
    b"__proto__": "__proto__",
}


def transposes(names: list[bytes]) -> bytes:
    """A model in which two transposes that merge, and a Softmax that stays, come once for each name."""
    nodes, placeholders = [], {}
    for i, name in enumerate(names):
        # Protobuf takes only UTF-8, so the names go into the serialized bytes.
        placeholder = f"@{i}".ljust(len(name), "~")
        placeholders[placeholder.encode()] = name
        nodes += [
            helper.make_node("Transpose", [f"v{i}"], [placeholder], f"inner{i}", perm=[1, 0, 2]),
            helper.make_node("Transpose", [placeholder], [f"t{i}"], placeholder, perm=[0, 2, 1]),
            helper.make_node("Softmax", [f"t{i}"], [f"v{i + 1}"], f"softmax{i}"),
        ]
    ends = [[helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [3, 3, 3])] for i in (0, len(names))]
    model = helper.make_model(helper.make_graph(nodes, "g", *ends), opset_imports=[helper.make_opsetid("", 18)])
    data = model.SerializeToString()
    for placeholder, name in placeholders.items():
        data = data.replace(placeholder, name)
    return data


class PageTest(unittest.TestCase):
    graph_opt: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        cls.page = Browser(find_chromium(), cls.folder / "profile")
        cls.addClassCleanup(cls.page.close)

    def tearDown(self) -> None:
        faults, self.page.faults = self.page.faults, []
        self.assertEqual(faults, [])

    def open(self, command: str, model: Path | bytes, *flags: str) -> dict[str, Any]:
        """Opens the report of a command, and returns what the command printed."""
        if isinstance(model, bytes):
            (self.folder / "<b>model.onnx").write_bytes(model)
            model = self.folder / "<b>model.onnx"
        report = self.folder / f"{self.id()}.html"
        arguments = [self.graph_opt, command, model, "--json", "--report", report, *flags]
        printed = subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout
        self.page.open(report)
        return json.loads(printed)

    def search(self, query: str) -> None:
        self.page.press("/")
        self.page.type(query)

    def check_apart(self, selector: str) -> None:
        boxes = self.page.each(selector, "element.getBoundingClientRect().toJSON()")
        self.assertTrue(boxes)
        for a, b in itertools.combinations(boxes, 2):
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            # A tiny buffer is drawn about a pixel high.
            self.assertLess(min(across, down), 1.5, (a, b))

    def test_pipeline_rewrites_and_diff(self) -> None:
        printed = self.open("optimize", MATTING)
        page = self.page
        counts = page.texts("#pipeline .count")
        self.assertEqual([counts[0], counts[-1]], [str(printed[side]["nodes"]) for side in ("before", "after")])
        rules = dict(zip(page.texts("#rules a"), map(int, page.texts("#rules td.number")), strict=True))
        self.assertEqual(rules, printed["rules"])
        for rule in rules:
            page.click("#rules a", rule)
            self.assertEqual(page.texts("h2 > a"), [rule])
            self.check_apart(".vertex rect")
            page.click("#tabs a", "Passes")

        page.click("#rules a", "fuse-unsqueeze-pad-squeeze")
        self.assertEqual(page.texts("figure.removed .op"), ["Unsqueeze", "Pad", "Squeeze"])
        self.assertEqual(page.texts("figure.added .op"), ["Pad"])
        page.click("h2 .muted a")
        self.assertTrue(any("Unsqueeze" in line for line in page.texts(".diff .removed")))
        page.press("j")
        page.press("j")
        self.assertEqual(page.each("#rows .row", "element.matches('.current')")[:2], [False, True])

    def test_routine_rewrites_wait_behind_a_link(self) -> None:
        self.open("optimize", MATTING)
        page = self.page
        self.assertIn("fuse-unsqueeze-pad-squeeze", page.texts("#rows b"))
        self.assertNotIn("cse", page.texts("#rows b"))
        page.click("#show-all", "Show")
        self.assertIn("cse", page.texts("#rows b"))

    def test_following_a_node(self) -> None:
        self.open("optimize", transposes([b"outer"]))
        page = self.page
        self.search("INNER0")
        self.assertEqual(page.texts("#rows .badge"), ["removed", "added"])
        page.click("#rows .row", "added")
        self.assertEqual(page.texts("#origin td:nth-child(2) .name"), ["inner0", "outer"])
        page.click("#origin a", "inner0")
        self.assertEqual(page.texts("#origin p"), ["It is in the input."])
        page.click("#fate p a")
        self.assertEqual(page.texts("figure.removed .op"), ["Transpose", "Transpose"])
        page.click("figure.added .vertex.added")
        self.assertIn("perm = [1, 2, 0]", page.texts(".facts .name"))
        self.assertEqual(page.texts("#fate p"), ["It is in the result."])
        self.search("no such thing")
        self.assertEqual(page.texts("#list p"), ["No node has such a name or op."])

    def test_names_stay_text(self) -> None:
        self.open("bench", transposes(list(HOSTILE_NAMES)), "--runs", "1")
        page = self.page

        def check_no_markup() -> None:
            self.assertEqual(
                page.evaluate("[window.hacked, document.scripts.length, document.images.length]"), [None, 2, 0]
            )

        self.assertEqual(page.texts("h1"), ["<b>model.onnx"])
        for shown in HOSTILE_NAMES.values():
            self.search(shown)
            page.press("Enter")
            self.assertEqual(page.texts(".facts .name")[0], shown)
            page.click("#fate p a")
            self.assertIn(shown, page.texts("figure.removed title")[2].split("\n"))
            check_no_markup()
        page.click("h2 .muted a")
        self.assertIn("</script>", "".join(page.texts(".diff")))
        for tab in ("Passes", "Profile", "Memory"):
            check_no_markup()
            page.click("#tabs a", tab)
        check_no_markup()

    def test_long_lists_grow_on_demand(self) -> None:
        self.open("optimize", transposes([f"outer{i:05}".encode() for i in range(1000)]))
        page = self.page
        at_first = len(page.texts("#rows .row"))
        self.assertLess(at_first, 300)
        page.point("#rows .row:last-child")
        page.point("#rows .row:last-child")
        self.assertGreater(len(page.texts("#rows .row")), at_first)
        self.search("outer00999")
        page.press("Enter")
        self.assertEqual(page.texts(".facts .name")[0], "outer00999")
        page.click("#fate p a")
        page.click("#tabs a", "Passes")
        page.evaluate("history.back()")
        page.point("h2")
        self.assertIn("outer00999", page.texts("#rows .current")[0])
        self.assertLess(len(page.texts("#rows .row")), 300)

    def test_profile_and_memory(self) -> None:
        self.open("bench", MATTING, "--runs", "2")
        page = self.page
        page.click("#tabs a", "Memory")
        self.check_apart(".buffer")
        page.point(".buffer")
        self.assertIn("at offset", page.texts("#pointed")[0])
        page.click("#tabs a", "Profile")
        shares = [float(share.rstrip("%")) for share in page.texts("#ops td:nth-child(4)")]
        self.assertAlmostEqual(sum(shares), 100, delta=1)
        page.click("#steps a", "Conv")
        self.assertIn("Conv", page.texts("#origin td:first-child"))
        # The way on from the input crosses passes that report no rewrites.
        page.click("#origin a", "Conv")
        self.assertIn("FusedConv", " ".join(page.texts("#fate td:first-child")))

    def test_curves_of_training(self) -> None:
        text = "g (float[n, 2] x) => (float[n, 2] y) <float[2] w = {1, -1}> { y = Mul (x, w) }"
        model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> ' + text)
        np.savez(data := self.folder / "data.npz", x=np.eye(2)[[0, 1, 0, 1]], labels=[0, 1, 0, 1])
        files = ["--data-dir", str(data), "--validation-dir", str(data), "-o", str(self.folder / "out.onnx")]
        recipe = ["--criterion", "cross-entropy", "--batch-size", "2", "--epochs", "5", "--lr", "0.2"]
        printed = self.open("train", model.SerializeToString(), *files, *recipe)
        heights = self.page.each("#loss g.training circle", "element.cy.baseVal.value")
        self.assertEqual(np.argsort(heights).tolist(), np.argsort(printed["losses"])[::-1].tolist())
        accuracies = [f"{one['accuracy']:.1%}" for one in printed["validation"]]
        self.assertEqual(self.page.texts("#validations td:last-child"), accuracies)
        self.assertEqual((accuracies[0], accuracies[-1]), ("50.0%", "100.0%"))

    def test_light_and_dark(self) -> None:
        self.open("optimize", transposes([b"outer"]), "-O0")

        def is_light() -> bool:
            return self.page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"

        self.page.prefer("light")
        self.assertTrue(is_light())
        self.page.prefer("dark")
        self.assertFalse(is_light())
        self.page.click("#theme")
        self.assertTrue(is_light())


if __name__ == "__main__":
    PageTest.graph_opt = sys.argv.pop(1)
    if not find_chromium():
        print("Skipped: there is no Chromium. Install it (apt-get install chromium), or name one in CHROMIUM.")
        sys.exit(SKIPPED)
    unittest.main()
