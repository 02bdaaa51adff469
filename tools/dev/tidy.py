"""Runs clang-tidy on the files that have not passed it yet."""

import json
import os
import shlex
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.dev.sources import includes
from tools.dev.tidy_cache import TidyCache, Unit

Flags = tuple[str, ...]

JOBS = 2
# Precompiling takes as long as it saves on two files.
MIN_SHARERS = 3
# Warnings are the compiler's business, and Clang does not know all of GCC's.
EXTRA_FLAGS = ("-Wno-error", "-Wno-unknown-warning-option")


def implicit_flags(compiler: Path) -> list[str]:
    """Points Clang at the headers that conda-forge's GCC finds by itself, and that CMake therefore never names."""
    prefix = compiler.parent.parent
    flags = ["-isystem", str(prefix / "include")]
    for headers in prefix.glob("lib/gcc/*/*/include/c++"):
        triple = headers.parents[2].name
        flags += [f"--gcc-install-dir={headers.parents[1]}", f"--sysroot={prefix / triple / 'sysroot'}"]
    return flags


def sources_of(file: Path, root: Path) -> list[Path]:
    """The build compiles a folder as one file that includes its sources. Each is linted on its own."""
    if file.parent.name != "Unity":
        return [file]
    return [root / include.name for include in includes(file)]


def read_database(root: Path) -> dict[Path, Unit]:
    units = {}
    for entry in json.loads((root / "build/compile_commands.json").read_text()):
        compiler, *words = shlex.split(entry["command"])
        output = words.index("-o")
        del words[output : output + 2]
        flags = [word for word in words if word not in ("-c", entry["file"])]
        for source in sources_of(Path(entry["file"]), root):
            units[source] = Unit(source, (*flags, *implicit_flags(Path(compiler)), *EXTRA_FLAGS))
    return units


def plan(paths: Sequence[Path], database: dict[Path, Unit]) -> list[Unit]:
    """The units that cover `paths`. A header is linted on its own only if no source among them includes it."""

    def unit_for(path: Path) -> Unit:
        if path in database:
            return database[path]
        nearest = max(database, key=lambda known: len(Path(os.path.commonpath([known, path])).parts))
        language = ("-xc++-header",) if path.suffix == ".h" else ()
        return Unit(path, (*language, *database[nearest].flags))

    units = [unit_for(path) for path in paths if path.suffix == ".cc"]
    covered = {path for unit in units for path in unit.files()}
    return units + [unit_for(path) for path in paths if path not in covered]


def toolchain(root: Path) -> list[str]:
    version = subprocess.run(["clang-tidy", "--version"], check=True, stdout=subprocess.PIPE, text=True).stdout
    packages = sorted(record.stem for record in (root / "build/env/conda-meta").glob("*.json"))
    return [line for line in version.splitlines() if "version" in line] + packages


def precompile(units: Sequence[Unit], folder: Path) -> dict[Flags, Flags]:
    """For flags that several units share, ones that read the build's precompiled header in Clang's own form.

    That halves the time of most files.
    """
    faster: dict[Flags, Flags] = {}
    for flags, count in Counter(unit.flags for unit in units).items():
        if count < MIN_SHARERS or "-include" not in flags or "-xc++-header" in flags:
            continue
        at = flags.index("-include")
        rest, result = flags[:at] + flags[at + 2 :], folder / f"{len(faster)}.pch"
        command = [
            "clang",
            "--driver-mode=g++",
            "--no-default-config",
            *rest,
            "-w",
            "-fpch-instantiate-templates",
            "-xc++-header",
        ]
        subprocess.run([*command, flags[at + 1], "-o", result], check=True)
        faster[flags] = (*rest, "-include-pch", str(result))
    return faster


def check(root: Path, units: Sequence[Unit], cache: TidyCache) -> bool:
    """Prints the findings, and says whether there were none."""

    def lint(unit: Unit, key: str) -> bool:
        command = ["clang-tidy", "--quiet", str(unit.path), "--", *faster.get(unit.flags, unit.flags)]
        result = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if result.returncode != 0:
            print(result.stdout.replace(f"{root}/", ""), flush=True)
        elif cache.key(unit) == key:  # A file that was edited meanwhile may not be the one that passed.
            cache.record_pass(key)
        return result.returncode == 0

    stale = {unit: key for unit in units if not cache.has_passed(key := cache.key(unit))}
    print(f"clang-tidy: {len(stale)} to check, {len(units) - len(stale)} cached", flush=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(JOBS) as pool:
        faster = precompile(list(stale), Path(folder))
        passed = list(pool.map(lint, stale, stale.values()))
    return all(passed)
