"""Packs an installation, the shared libraries that it loads and their licences. Run it as `./dev package`."""

import platform
import sys
import tarfile
import tempfile
from pathlib import Path

from tools.package.libraries import copy_library, foreign_libraries, output_of
from tools.package.notices import packages_used, write_notices


def assemble(build: Path, prefix: Path) -> None:
    environment = (build / "env").resolve()
    output_of(environment / "bin/cmake", "--install", build, "--prefix", prefix)
    program = prefix / "bin/graph-opt"
    (folder,) = {library.parent for library in prefix.glob("**/libgraphopt_*")}
    own = [library for library in folder.glob("libgraphopt_*") if not library.is_symlink()]
    libraries = foreign_libraries(program, prefix)
    for name, library in libraries.items():
        copy_library(library, folder / name, environment)
    # conda-forge's libraries already look beside themselves. Ours also name the environment that built them.
    output_of("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/../{folder.relative_to(prefix)}", program)
    for library in own:
        output_of("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", library)
    if strays := foreign_libraries(program, prefix):
        sys.exit(f"package: the program would still load {', '.join(strays)} from outside the archive")

    write_notices(packages_used(libraries.values(), environment), prefix / "share/licenses")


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
