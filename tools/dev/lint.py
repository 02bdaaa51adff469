"""Lints or formats the project's C++ and Python. Run it as `./dev lint` or `./dev format`."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tools.dev import layering, tidy
from tools.dev.sources import CPP_SUFFIXES, list_files
from tools.dev.tidy_cache import TidyCache

ROOT = Path(__file__).resolve().parents[2]


def run(command: Sequence[str], paths: Sequence[Path]) -> bool:
    return not paths or subprocess.run([*command, *map(str, paths)], cwd=ROOT).returncode == 0


def check_layering(cpp: Sequence[Path]) -> bool:
    messages = [*layering.violations(ROOT, cpp), *layering.layout_violations(ROOT, list_files(ROOT))]
    for message in messages:
        print(message, flush=True)
    return not messages


def check_tidy(cpp: Sequence[Path], cache_folder: Path) -> bool:
    if not cpp:
        return True
    units = tidy.plan([ROOT / path for path in cpp], tidy.read_database(ROOT))
    return tidy.check(ROOT, units, TidyCache(cache_folder, ROOT, tidy.toolchain(ROOT)))


def lint(cpp: Sequence[Path], python: Sequence[Path], cache_folder: Path) -> dict[str, bool]:
    typed = [path for path in python if not path.is_relative_to("tests")]
    return {
        "layering": check_layering(cpp),
        "clang-format": run(["clang-format", "--dry-run", "--Werror"], cpp),
        "ruff check": run(["ruff", "check", "--quiet"], python),
        "ruff format": run(["ruff", "format", "--check", "--quiet"], python),
        # The build's environment holds the types of ONNX and NumPy.
        "mypy": run(["mypy", "--no-error-summary", "--python-executable", "build/env/bin/python"], typed),
        "clang-tidy": check_tidy(cpp, cache_folder),
    }


def reformat(cpp: Sequence[Path], python: Sequence[Path]) -> dict[str, bool]:
    return {
        "clang-format": run(["clang-format", "-i"], cpp),
        "ruff imports": run(["ruff", "check", "--quiet", "--select", "I", "--fix"], python),
        "ruff format": run(["ruff", "format", "--quiet"], python),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="folder for clang-tidy's results")
    parser.add_argument("action", choices=["lint", "format"])
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders (default: the whole project)")
    options = parser.parse_args()

    files = list_files(ROOT)
    chosen: set[Path] = set()
    for given in options.paths or [ROOT]:
        target = given.resolve()
        if not (matches := {path for path in files if (ROOT / path).is_relative_to(target)}):
            parser.error(f"{given} names no file of the project")
        chosen |= matches
    cpp = sorted(path for path in chosen if path.suffix in CPP_SUFFIXES)
    python = sorted(path for path in chosen if path.suffix in (".py", ".pyi"))

    results = lint(cpp, python, options.cache) if options.action == "lint" else reformat(cpp, python)
    failed = [name for name, passed in results.items() if not passed]
    outcome = f"FAILED ({', '.join(failed)})" if failed else "ok"
    print(f"{options.action}: {len(cpp)} C++ and {len(python)} Python files: {outcome}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
