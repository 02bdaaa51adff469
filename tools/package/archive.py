"""Packs an installation, the shared libraries that it loads and their licences. Run it as `./dev package`."""

import json
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

# Their code is compiled into ours, so no loaded library points to them.
HEADER_ONLY = ("cli11", "libboost-headers", "nlohmann_json", "xbyak")
# The machine that runs the archive has its own.
C_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread)\.so\.\d+")


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    files: frozenset[Path]
    notices: tuple[Path, ...]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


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


def foreign_libraries(program: Path, prefix: Path) -> dict[str, Path]:
    """The files that `program` loads from outside `prefix`, the C library aside, by the name that it asks for."""
    libraries = {}
    for name, found in re.findall(r"^\s*(lib\S+) => (.+?)(?: \(0x\w+\))?$", output_of("ldd", program), re.MULTILINE):
        if found == "not found":
            sys.exit(f"package: {name} was not found")
        if not C_LIBRARY.fullmatch(name) and not Path(found).resolve().is_relative_to(prefix):
            libraries[name] = Path(found).resolve()
    return libraries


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
    lines = ["This archive holds code of these packages. Each folder here has the notices of one.", ""]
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


def assemble(build: Path, prefix: Path) -> None:
    environment = (build / "env").resolve()
    output_of(environment / "bin/cmake", "--install", build, "--prefix", prefix)
    program = prefix / "bin/graph-opt"
    (folder,) = {library.parent for library in prefix.glob("**/libgraphopt_*")}
    own = [library for library in folder.glob("libgraphopt_*") if not library.is_symlink()]
    libraries = foreign_libraries(program, prefix)
    for name, library in libraries.items():
        shutil.copy(library, folder / name)
    # conda-forge's libraries already look beside themselves. Ours also name the environment that built them.
    output_of("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/../{folder.relative_to(prefix)}", program)
    for library in own:
        output_of("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", library)
    if strays := foreign_libraries(program, prefix):
        sys.exit(f"package: the program would still load {', '.join(strays)} from outside the archive")

    packages = read_packages(environment)
    used = {owner_of(library, packages) for library in libraries.values()} | {onnx_package(environment)}
    write_notices(used | {package for package in packages if package.name in HEADER_ONLY}, prefix / "share/licenses")


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def main() -> None:
    build = Path(sys.argv[1])
    version = output_of(build / "bin/graph-opt", "--version").split()[-1]
    name = f"graph-opt-{version}-linux-{platform.machine()}"
    archive = build / "package" / f"{name}.tar.gz"
    archive.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        prefix = Path(scratch).resolve() / name
        assemble(build, prefix)
        with tarfile.open(Path(scratch, archive.name), "w:gz", compresslevel=6) as tar:
            tar.add(prefix, name, filter=without_owner)
        Path(scratch, archive.name).replace(archive)
    print(archive)


if __name__ == "__main__":
    main()
