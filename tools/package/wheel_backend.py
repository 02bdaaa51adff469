"""The build backend that pip calls: scikit-build-core, once `./dev` has built the libraries with its own compiler."""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core import build as scikit_build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist", "prepare_metadata_for_build_wheel"]

Settings = dict[str, list[str] | str]

ROOT = Path(__file__).resolve().parents[2]
# It goes with the version of the sysroot in environment.yml.
PLATFORM = f"manylinux_2_28_{platform.machine()}"


def build_libraries() -> None:
    # pip isolates this Python with variables that would mislead the one that `./dev` installs.
    hidden = ("PYTHONPATH", "PYTHONNOUSERSITE", "PIP_BUILD_TRACKER", "PIP_TARGET", "PIP_PREFIX", "PIP_USER")
    variables = {name: value for name, value in os.environ.items() if name not in hidden}
    variables["PATH"] = os.pathsep.join([variables.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    subprocess.run(["bash", ROOT / "dev", "build", "graph-opt"], env=variables, check=True)


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings | None = None) -> str:
    # There is no CMake yet, and the metadata need none.
    settings = {**(config_settings or {}), "wheel.cmake": "false", "wheel.platlib": "true"}
    return str(scikit_build.prepare_metadata_for_build_wheel(metadata_directory, settings))


def build_wheel(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    if sys.platform != "linux":
        sys.exit("graph-opt builds on Linux only")
    build_libraries()
    tools = ROOT / "build/env/bin"
    # Whatever the caller's own compiler is, and its flags, the module must match the libraries.
    for name in ("CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS"):
        os.environ.pop(name, None)
    os.environ.update(
        CXX=str(tools / "g++"),
        CMAKE_EXECUTABLE=str(tools / "cmake"),
        CMAKE_PREFIX_PATH=str(tools.parent),
        PATH=os.pathsep.join([os.environ.get("PATH", os.defpath), str(tools)]),
    )
    settings = {**(config_settings or {}), "cmake.define.GRAPHOPT_BUILD": str(ROOT / "build")}
    with tempfile.TemporaryDirectory() as scratch:
        plain = Path(scratch, scikit_build.build_wheel(scratch, settings))
        # There is nothing left to repair, so this only checks the wheel and tags it.
        audit = [sys.executable, "-m", "auditwheel", "repair", "--only-plat", "--plat", PLATFORM]
        subprocess.run([*audit, "--wheel-dir", Path(scratch, "audited"), plain], check=True)
        (wheel,) = Path(scratch, "audited").iterdir()
        Path(wheel_directory, wheel.name).write_bytes(wheel.read_bytes())
    return wheel.name
