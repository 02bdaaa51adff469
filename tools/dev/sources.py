"""Finds the project's source files and reads their includes."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CPP_SUFFIXES = (".h", ".cc")
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


@dataclass(frozen=True)
class Include:
    line: int
    name: str
    quoted: bool


def list_files(root: Path) -> list[Path]:
    """Every file that git tracks or would track, relative to `root`."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=root, check=True, stdout=subprocess.PIPE, text=True).stdout.split("\0")
    return sorted({Path(name) for name in names if (root / name).is_file()})


def includes(path: Path) -> Iterator[Include]:
    """The includes of a file, in all branches of its conditionals."""
    for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
        if match := INCLUDE.match(line):
            yield Include(number, match[2], match[1] == '"')
