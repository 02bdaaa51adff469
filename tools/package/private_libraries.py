"""Copies the libraries of the Python package into it, and makes them its own. The wheel's build runs this.

A Python process holds other copies of Protobuf, abseil, oneTBB and the C++ library, and the loader binds a name to the
first definition that it has seen. So each library gets a new file name, and each symbol that they define a new name.
"""

import importlib.metadata
import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tools.package.libraries import C_LIBRARY, copy_library, foreign_libraries, loaded_libraries, output_of
from tools.package.notices import Package, packages_used, write_notices

# An exception is unwound by one library for all code in a process, so that has to be the machine's. A library that
# wants only its arithmetic, of which an older machine has less, gets a copy.
UNWINDER = "libgcc_s.so.1"
# A plug-in asks for our own libraries and symbols by name. No other package has them.
OWN_LIBRARIES = "libgraphopt_"
OWN_SYMBOLS = ("8graphopt", "PyInit_")
# The versions of symbols that a library defines. As they are, they read as demands on the machine's copy.
VERSIONS = {"libstdc++.so.6": {b"GLIBCXX_3.": b"OWNLCXX_3.", b"CXXABI_": b"OWNABI_"}, UNWINDER: {b"GCC_": b"OWN_"}}


def binutil(name: str, environment: Path) -> Path:
    return next(environment.glob(f"bin/*-conda-linux-gnu-{name}"))


def symbols_of(files: Iterable[Path], kind: str, environment: Path) -> set[str]:
    """`kind` is "defined" or "undefined"."""
    flags = ("--dynamic", f"--{kind}-only", "--without-symbol-versions", "--portability")
    lines = output_of(binutil("nm", environment), *flags, *files).splitlines()
    # An absolute symbol is the name of a version.
    return {words[0] for words in map(str.split, lines) if len(words) > 1 and len(words[1]) == 1 and words[1] != "A"}


def private_name(library: str) -> str:
    return library if library.startswith(OWN_LIBRARIES) else library.replace(".so", "-graphopt.so", 1)


def make_private(file: Path, folder: Path, libraries: set[str], symbols: set[str]) -> None:
    """Has `file` take these libraries from `folder`, and call these symbols by their private names."""
    content = file.read_bytes()
    for public, private in (pair for name in libraries for pair in VERSIONS.get(name, {}).items()):
        content = content.replace(public, private)
    file.write_bytes(content)
    with tempfile.NamedTemporaryFile("w") as renaming:
        renaming.writelines(f"{name} {name}.graphopt\n" for name in sorted(symbols))
        renaming.flush()
        output_of("patchelf", "--rename-dynamic-symbols", renaming.name, file)
    needed = libraries.intersection(output_of("patchelf", "--print-needed", file).split())
    changes = [word for name in sorted(needed) for word in ("--replace-needed", name, private_name(name))]
    output_of("patchelf", *changes, *(["--set-soname", file.name] if file.parent == folder else []), file)
    output_of("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{os.path.relpath(folder, file.parent)}", file)


def nanobind_package() -> Package:
    found = importlib.metadata.distribution("nanobind")
    notices = [Path(str(file.locate())) for file in found.files or [] if file.name == "LICENSE"]
    return Package("nanobind", found.version, "BSD-3-Clause", frozenset(), tuple(notices))


def main() -> None:
    package, build = (Path(argument).resolve() for argument in sys.argv[1:])
    environment = (build / "env").resolve()
    programs = [*package.glob("_native*.so"), package / "bin/graph-opt"]
    loaded = {name: path for program in programs for name, path in loaded_libraries(program).items()}
    libraries = {name: path for name, path in loaded.items() if not C_LIBRARY.fullmatch(name)}

    folder = package / "lib"
    folder.mkdir()
    for name, library in libraries.items():
        copy_library(library, folder / private_name(name), environment)
    files = [*programs, *folder.iterdir()]
    output_of(binutil("strip", environment), "--strip-unneeded", *files)

    of_c = symbols_of([path for name, path in loaded.items() if name not in libraries], "defined", environment)
    of_unwinder = symbols_of([libraries[UNWINDER]], "defined", environment)
    symbols = {
        name for name in symbols_of(files, "defined", environment) - of_c if not any(map(name.count, OWN_SYMBOLS))
    }
    for file in files:
        wanted = symbols_of([file], "undefined", environment)
        if any(name.startswith("_Unwind_") for name in wanted):
            make_private(file, folder, libraries.keys() - {UNWINDER}, symbols - of_unwinder)
        else:
            make_private(file, folder, set(libraries), symbols)
    for program in programs:
        if strays := foreign_libraries(program, package).keys() - {UNWINDER}:
            sys.exit(f"package: {program.name} would still load {', '.join(strays)} from outside the wheel")

    foreign = [path for name, path in libraries.items() if not name.startswith(OWN_LIBRARIES)]
    write_notices(packages_used(foreign, environment) | {nanobind_package()}, package / "licenses")


if __name__ == "__main__":
    main()
