"""Checks that includes follow the layers: ir <- passes <- lowering <- backends <- tools.

A header is public if it lies in its layer's `include`, internal if the layer's `internal_headers.txt` lists it, and
else private. Later layers may include the first two kinds, and only the first is installed.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tools.dev.sources import Include, includes

LAYERS = ("ir", "passes", "lowering", "backends", "tools")

INTERNAL_LIST = "internal_headers.txt"
# The parts of ir that know no file format.
CORE = ("ir/support", "ir/types", "ir/graph", "ir/eval", "ir/ops")
# A folder with more sources than this is to be split.
MOST_SOURCES = 25
SOURCE_SUFFIXES = (".cc", ".h", ".cl", ".py", ".js")

# It names a library's containers for every layer.
HASH_TABLES = "ir/support/hash_map.h"
# No source includes it: the compiler reads it ahead of each.
PRECOMPILED = "tools/dev/precompiled.h"

# Each private library: its headers, and the folder or file that may include them.
PRIVATE_LIBRARIES = {
    "Boost": (r"boost/", HASH_TABLES),
    "ONNX": (r"onnx/", "ir/onnx"),
    "Protobuf": (r"google/protobuf/", "ir/onnx"),
    "oneDNN": (r"oneapi/dnnl/|dnnl", "backends/onednn"),
    "Highway": (r"hwy/", "backends/onednn"),
    "Xbyak": (r"xbyak", "backends/onednn"),
    "oneTBB": (r"oneapi/tbb/", "backends/onednn/parallel.cc"),
    "RE2": (r"re2/", "ir/ops/text.cc"),
    "OpenCL": (r"(CL|OpenCL)/", "backends/opencl"),
    "nanobind": (r"nanobind/", "tools/python"),
    "NumPy": (r"numpy/", "tools/python/native/arrays.cc"),
    "miniz": (r"miniz", "tools/cli/data/npz.cc"),
    "CLI11": (r"CLI/", "tools"),
    "nlohmann_json": (r"nlohmann/", "tools"),
}


def is_public(path: Path) -> bool:
    return path.parts[0] in LAYERS and path.parts[1:2] == ("include",)


def internal_headers(root: Path, layer: str) -> set[Path]:
    listing = root / layer / INTERNAL_LIST
    lines = listing.read_text().splitlines() if listing.is_file() else []
    return {Path(layer, line) for line in lines if line and not line.startswith("#")}


def project_header(name: str) -> Path | None:
    """Where an included name lies, from the root, or None if it is no header of a layer."""
    parts = Path(name).parts
    if parts[0] == "graphopt" and len(parts) > 2:
        return Path(parts[1], "include", name)
    return Path(name) if parts[0] in LAYERS else None


def backend_of(root: Path, path: Path) -> str | None:
    """The backend that owns a file: it lies in that backend's folder, or is a public header of its name."""
    if path.parts[0] != "backends":
        return None
    name = Path(path.parts[4]).stem if is_public(path) and len(path.parts) > 4 else path.parts[1]
    return name if (root / "backends" / name).is_dir() else None


def library_fault(path: Path, name: str) -> str | None:
    for library, (pattern, folder) in PRIVATE_LIBRARIES.items():
        if re.match(pattern, name):
            if is_public(path):
                return f"a public header must not expose {library}"
            if not path.is_relative_to(folder):
                return f"only {folder} may use {library}"
    return None


def header_fault(root: Path, path: Path, header: Path) -> str | None:
    layer, other = path.parts[0], header.parts[0]
    if other not in LAYERS:
        return f"{other} is not a layer"
    if LAYERS.index(other) > LAYERS.index(layer):
        return f"{layer} must not depend on {other} ({' <- '.join(LAYERS)})"
    if is_public(path) and not is_public(header):
        return "a public header must not include a private one"
    backend, other_backend = backend_of(root, path), backend_of(root, header)
    if backend and other_backend and backend != other_backend:
        return f"the {backend} backend must not depend on the {other_backend} backend"
    if header.is_relative_to("ir/onnx") and any(map(path.is_relative_to, CORE)):
        return "the core of ir must not depend on ir/onnx"
    if is_public(header):
        return None
    if message := leak(root, path, header, set()):
        return message
    if backend != other_backend and other_backend:
        return f"it is private to the {other_backend} backend"
    if other != layer and header not in internal_headers(root, other):
        return f"it is private to {other}; if other layers are to use it, list it in {other}/{INTERNAL_LIST}"
    return None


def leak(root: Path, path: Path, header: Path, seen: set[Path]) -> str | None:
    """The fault, if `header` would bring into `path` a library that `path` may not include itself."""
    if header in seen or header == Path(HASH_TABLES) or not (root / header).is_file():
        return None
    seen.add(header)
    for include in includes(root / header):
        inner = project_header(include.name)
        if message := leak(root, path, inner, seen) if inner else library_fault(path, include.name):
            return message
    return None


def fault(root: Path, path: Path, include: Include) -> str | None:
    """Says which rule an include of `path` breaks, if any."""
    name = Path(include.name)
    if ".." in name.parts or (include.quoted and len(path.parts) > 1 and (root / path.parent / name).is_file()):
        return "include a private header by its path from the root, and a public one as graphopt/<layer>/..."
    if is_public(name):
        return "include a public header as graphopt/<layer>/..."
    if path == Path(PRECOMPILED):
        return None
    if path.parts[0] not in LAYERS:  # Tests and examples may use every layer and library.
        return None
    if name.parts[0] in ("tests", "docs"):
        return f"a layer must not depend on {name.parts[0]}"
    header = project_header(include.name)
    return header_fault(root, path, header) if header else library_fault(path, include.name)


def violations(root: Path, paths: Iterable[Path]) -> Iterator[str]:
    """One message for each misplaced header or forbidden include in `paths`, which are relative to `root`."""
    for path in paths:
        public_folder = Path(path.parts[0], "include", "graphopt", path.parts[0])
        if is_public(path) and not path.is_relative_to(public_folder):
            yield f"{path}:1: error: public headers of this layer belong in {public_folder}"
        for include in includes(root / path):
            if message := fault(root, path, include):
                yield f"{path}:{include.line}: error: includes {include.name}: {message}"


def layout_violations(root: Path, files: Sequence[Path]) -> Iterator[str]:
    """What only all `files` of the project show: crowded folders, and internal headers that no other layer uses."""
    sources = [path for path in files if path.suffix in SOURCE_SUFFIXES]
    for folder, count in Counter(path.parent for path in sources).items():
        if count > MOST_SOURCES:
            yield f"{folder}: error: holds {count} sources, which is more than {MOST_SOURCES}"
    shared = {
        header
        for path in sources
        for include in includes(root / path)
        if path.parts[0] in LAYERS and (header := project_header(include.name)) and header.parts[0] != path.parts[0]
    }
    for layer in LAYERS:
        for header in sorted(internal_headers(root, layer) - shared):
            yield f"{layer}/{INTERNAL_LIST}: error: no other layer includes {header}"
