"""The licences of the packages whose code is shipped with ours."""

import json
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# Their code is compiled into ours, so no loaded library points to them.
HEADER_ONLY = ("cli11", "libboost-headers", "nlohmann_json", "xbyak")


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    files: frozenset[Path]
    notices: tuple[Path, ...]


def read_packages(environment: Path) -> list[Package]:
    packages = []
    for path in sorted((environment / "conda-meta").glob("*.json")):
        record = json.loads(path.read_text())
        files = [environment / name for name in record["files"]]
        # Most packages leave their licences in conda's cache; GCC's install them.
        notices = sorted(Path(record["extracted_package_dir"]).glob("info/licenses/**/*"))
        notices += [file for file in files if file.is_relative_to(environment / "share/licenses")]
        notices = [notice for notice in notices if notice.is_file()]
        licence = record.get("license", "")
        packages.append(Package(record["name"], record["version"], licence, frozenset(files), tuple(notices)))
    return packages


def owner_of(library: Path, packages: list[Package]) -> Package:
    for package in packages:
        if library in package.files:
            return package
    sys.exit(f"package: {library} is in no package of the environment, so its licence is unknown")


def onnx_package(environment: Path) -> Package:
    """It comes from PyPI, and its sources and codebooks are compiled into our libraries."""
    (record,) = {path.resolve() for path in environment.glob("lib/python3*/site-packages/onnx-*.dist-info")}
    notices = (*sorted(record.glob("licenses/*")), record.parent / "onnx/reference/ops/GGML_LICENSE")
    return Package("onnx", record.stem.removeprefix("onnx-"), "Apache-2.0 AND MIT", frozenset(), notices)


def write_notices(packages: set[Package], folder: Path) -> None:
    lines = ["graph-opt holds code of these packages. Each folder here has the notices of one.", ""]
    for package in sorted(packages, key=lambda package: package.name):
        if not package.notices:
            sys.exit(f"package: conda's cache has lost the licence of {package.name}; delete build/env and run again")
        (folder / package.name).mkdir(parents=True)
        for number, notice in enumerate(package.notices):
            target = folder / package.name / notice.name
            shutil.copyfile(notice, target.with_name(f"{notice.name}.{number}") if target.exists() else target)
        lines.append(f"{package.name} {package.version}: {package.licence}")
    lines += [
        "",
        "The GPL is at https://www.gnu.org/licenses/gpl-3.0.txt, and GCC's sources are at https://gcc.gnu.org.",
    ]
    (folder / "README").write_text("\n".join(lines) + "\n")


def packages_used(libraries: Iterable[Path], environment: Path) -> set[Package]:
    """The owners of `libraries`, and the packages that are compiled into ours."""
    packages = read_packages(environment)
    compiled = {package for package in packages if package.name in HEADER_ONLY} | {onnx_package(environment)}
    return compiled | {owner_of(library, packages) for library in libraries}
