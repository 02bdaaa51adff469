"""Remembers which files passed clang-tidy, by content, so that all checkouts share the answers."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.dev.sources import includes


@dataclass(frozen=True)
class Unit:
    """A file to lint, and the compiler flags to read it with. All paths are absolute."""

    path: Path
    flags: tuple[str, ...]

    def include_folders(self) -> Iterator[Path]:
        """Where project headers are looked up. Libraries come by -isystem."""
        for flag, following in zip(self.flags, (*self.flags[1:], ""), strict=False):
            if match := re.fullmatch(r"(?:-I|-iquote)(.*)", flag):
                yield Path(match[1] or following)

    def files(self) -> set[Path]:
        """The file and every project header that it may include, directly or not."""
        folders = list(self.include_folders())
        found, pending = {self.path}, [self.path]
        while pending:
            path = pending.pop()
            for include in includes(path):
                candidates = (folder / include.name for folder in (path.parent, *folders))
                fresh = {candidate.resolve() for candidate in candidates if candidate.is_file()} - found
                found |= fresh
                pending += fresh
        return found


class TidyCache:
    """Holds passes only: a failure is about to be fixed, and its message names one checkout."""

    def __init__(self, folder: Path, root: Path, toolchain: Sequence[str]) -> None:
        """`toolchain` stands for all that is outside the checkout: versions of the tool and of the libraries."""
        self._folder = folder
        self._root = root
        self._toolchain = list(toolchain)

    def key(self, unit: Unit) -> str:
        configs = {folder / ".clang-tidy" for folder in unit.path.parents if folder.is_relative_to(self._root)}
        contents = {
            self._portable(str(path)): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in unit.files() | configs
            if path.is_file()
        }
        arguments = [self._portable(text) for text in (str(unit.path), *unit.flags)]
        return hashlib.sha256(json.dumps([self._toolchain, arguments, contents], sort_keys=True).encode()).hexdigest()

    def has_passed(self, key: str) -> bool:
        return (self._folder / key).exists()

    def record_pass(self, key: str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / key).touch()

    def _portable(self, text: str) -> str:
        return text.replace(str(self._root), "<root>")
