"""Writes docs/rules.md and docs/operators.md from what the program says and does. Run it as `./dev docs`."""

import argparse
import difflib
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import onnx

from tests.onnx_suite.assemble import write_node_tests

ROOT = Path(__file__).resolve().parents[2]
NOTICE = "<!-- Written by `./dev docs` from the program. Do not edit. -->"

RULES_INTRODUCTION = """\
`--skip` takes any of these names, `--explain` those of rules, and `--passes` those before lowering. The passes are in
the order in which they first run; those of lowering and of the backends run only when a model is compiled. A pass that
running depends on cannot be skipped. [Writing rules](writing-rules.md) says how to add one."""

OPERATORS_INTRODUCTION = f"""\
Every op of the default domain of ONNX {".".join(onnx.__version__.split(".")[:2])}.
Any op, of any domain, passes through the optimizer; this page is about running it.

- **How it runs** on the reference interpreter: by a *kernel*, by our *decomposition* into other ops, or through the
  *function body* that ONNX defines it by.
- **Tests**: ONNX's backend tests that have this op as their one node.
- **reference**: how many of those the interpreter passes. Some tests of random ops expect NumPy's numbers.
- **Any other backend**: how many it passes on its own kernels, with `--no-fallback`. The rest run on the interpreter by
  default. So does a node whose axes or sizes are inputs of the model, as in many tests; real models have constants."""

CONTRIB_DOMAINS = ("com.microsoft", "ai.onnx, of ONNX Runtime")
CONTRIB_INTRODUCTION = """\
## ONNX Runtime's own ops

These run on every backend, as [the ops that define them](low-precision.md#onnx-runtimes-own-ops)."""
CLASSICAL_INTRODUCTION = """\
## Classical models

These ops of `ai.onnx.ml` [run on every backend](classical.md) too."""


def ask(*arguments: str | Path) -> Any:
    """The program's JSON report. It also gives one when some test cases fail."""
    result = subprocess.run([os.environ["GRAPH_OPT"], *arguments, "--json"], capture_output=True, text=True)
    if not result.stdout:
        sys.exit(f"docs: graph-opt {arguments[0]} ended with status {result.returncode}: {result.stderr}")
    return json.loads(result.stdout)


def listed(what: str) -> list[dict[str, str]]:
    return list(ask("list", what)[what])


def escaped(text: str) -> str:
    return "".join("\\" + letter if letter in "|*<[" else letter for letter in text)


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [titles, ["---"] * len(titles), *rows])


def page(title: str, *paragraphs: str) -> str:
    return "\n\n".join([NOTICE, f"# {title}", *paragraphs]) + "\n"


def rules_page() -> str:
    passes, rules = listed("passes"), listed("rules")
    parts = [table(["pass", "what it does"], [[f"`{one['name']}`", escaped(one["description"])] for one in passes])]
    for one in passes:
        if rows := [
            [f"`{rule['name']}`", escaped(rule["description"])] for rule in rules if rule["pass"] == one["name"]
        ]:
            parts += [f"## {one['name']}", table(["rule", "what it does"], rows)]
    return page("Passes and rules", RULES_INTRODUCTION, *parts)


def cases_by_op(folder: Path) -> dict[str, list[Path]]:
    cases = defaultdict(list)
    for path in sorted(folder.glob("*/model.onnx")):
        nodes = onnx.load(path).graph.node
        if len(nodes) == 1 and not nodes[0].domain and "_expanded" not in path.parent.name:
            cases[nodes[0].op_type].append(path.parent)
    return cases


def passing(backend: str, cases: Iterable[Path]) -> set[Path]:
    alone = [] if backend == "reference" else ["--no-fallback"]
    results = ask("test", *cases, "--backend", backend, *alone, "--threads", "1")["cases"]
    passed = {Path(result["case"]) for result in results if result["result"] == "passed"}
    # A test that expects NumPy's draws passes now and then by chance, which would change the page.
    exceptions = (ROOT / "tests/onnx_exceptions.txt").read_text().splitlines()
    by_chance = {line.split()[0] for line in exceptions if line.split()[1:2] == ["random:"]}
    return {case for case in passed if case.name not in by_chance}


def how_it_runs(schema: onnx.defs.OpSchema, registered: dict[str, str], passes_a_test: bool) -> str:
    if way := registered.get(schema.name):
        return way
    if schema.function_opset_versions or schema.context_dependent_function_opset_versions:  # type: ignore[attr-defined]
        return "function body"
    # A deprecated op has no struct of its own, and runs as its successor.
    return "decomposition" if passes_a_test else "does not run"


def operators_page() -> str:
    # The first struct of an op is the usual one.
    registered = {op["name"]: op["reference"] for op in reversed(listed("ops")) if op["domain"] == "ai.onnx"}
    with tempfile.TemporaryDirectory() as folder:
        write_node_tests(Path(folder))
        cases = cases_by_op(Path(folder))
        every_case = [case for group in cases.values() for case in group]
        passed = {backend["name"]: passing(backend["name"], every_case) for backend in listed("backends")}
    rows = []
    for name in sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}):
        own = set(cases.get(name, []))
        way = how_it_runs(onnx.defs.get_schema(name), registered, bool(own & passed["reference"]))
        rows.append([name, way, str(len(own)), *(str(len(own & done)) if own else "" for done in passed.values())])
    rows.append(["**all**", "", str(len(every_case)), *(str(len(done)) for done in passed.values())])
    parts = [OPERATORS_INTRODUCTION, table(["op", "how it runs", "tests", *passed], rows)]
    for introduction, domains in (CONTRIB_INTRODUCTION, CONTRIB_DOMAINS), (CLASSICAL_INTRODUCTION, ("ai.onnx.ml",)):
        parts += [
            introduction,
            ", ".join(sorted({op["name"] for op in listed("ops") if op["domain"] in domains})) + ".",
        ]
    return page("Operators", *parts)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev docs", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a page is out of date")
    check = parser.parse_args().check
    stale = False
    for name, text in {"docs/rules.md": rules_page(), "docs/operators.md": operators_page()}.items():
        path = ROOT / name
        if not check:
            path.write_text(text)
        elif (old := path.read_text() if path.exists() else "") != text:
            print(*difflib.unified_diff(old.splitlines(), text.splitlines(), name, name, n=0, lineterm=""), sep="\n")
            print(f"docs: {name} is out of date; run ./dev docs")
            stale = True
    return int(stale)


if __name__ == "__main__":
    sys.exit(main())
