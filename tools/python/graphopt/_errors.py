"""The exceptions and warnings, which carry the messages of the command."""

from __future__ import annotations

import sys
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphopt._report import Report


class Error(Exception):
    """Every failure that graph-opt reports."""


class InputError(Error, ValueError):
    """A model, a rule or an array breaks a rule of ONNX or of graph-opt."""


class UsageError(Error, ValueError):
    """An option is wrong, as is the name of a pass or rule that does not exist."""


class UnsupportedError(Error, NotImplementedError):
    """The input is valid, but graph-opt cannot handle it."""


class OutputsDifferError(Error):
    """Verification found that optimizing changed the outputs."""

    report: Report


class InternalError(Error, RuntimeError):
    """A rule or a pass broke the graph. The message names it."""


class StaleError(Error, RuntimeError):
    """What was used is gone: a node that has been removed, or the graph of a rule that has returned."""


class MissingError(Error, FileNotFoundError):
    """A file or a device does not exist."""


class UnavailableError(Error, OSError):
    """A file or a device cannot be used."""


class ExhaustedError(Error, MemoryError):
    """Memory or disk has run out, or a limit is reached."""


class DivergedError(Error, FloatingPointError):
    """A loss or a weight has stopped being finite."""


_BY_CODE: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": InputError,
    "ABORTED": UsageError,
    "UNIMPLEMENTED": UnsupportedError,
    "INTERNAL": InternalError,
    "NOT_FOUND": MissingError,
    "UNAVAILABLE": UnavailableError,
    "PERMISSION_DENIED": UnavailableError,
    "RESOURCE_EXHAUSTED": ExhaustedError,
    "OUT_OF_RANGE": DivergedError,
}


def error_for(code: str, message: str) -> Error:
    """The exception for a status of the library."""
    return _BY_CODE.get(code, Error)(message)


def warn(message: str) -> None:
    """Warns at the line that called into the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)
