"""The shared libraries that a program loads."""

import re
import subprocess
import sys
from pathlib import Path

# The machine that runs it has its own.
C_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread)\.so\.\d+")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def loaded_libraries(program: Path) -> dict[str, Path]:
    """By the name that it asks for."""
    libraries = {}
    for name, found in re.findall(r"^\s*(lib\S+) => (.+?)(?: \(0x\w+\))?$", output_of("ldd", program), re.MULTILINE):
        if found == "not found":
            sys.exit(f"package: {name} was not found")
        libraries[name] = Path(found).resolve()
    return libraries


def foreign_libraries(program: Path, prefix: Path) -> dict[str, Path]:
    """Those from outside `prefix`, the C library aside."""
    loaded = loaded_libraries(program).items()
    return {name: path for name, path in loaded if not C_LIBRARY.fullmatch(name) and not path.is_relative_to(prefix)}


def copy_library(library: Path, target: Path, environment: Path) -> None:
    """The OpenCL loader looks for drivers within its environment. The copy looks where a machine keeps them."""
    vendors = b"/etc/OpenCL/vendors"
    built_in = bytes(environment) + vendors
    content = library.read_bytes()
    if library.name.startswith("libOpenCL"):
        if built_in not in content:
            sys.exit(f"package: {library} does not name the folder of its drivers")
        content = content.replace(built_in, vendors.ljust(len(built_in), b"\0"))
    target.write_bytes(content)
    target.chmod(0o755)
