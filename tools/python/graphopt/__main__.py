#!python
"""Becomes the program graph-opt. It is also installed under that name, and imports nothing that takes time."""

import importlib.util
import os
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    package = importlib.util.find_spec("graphopt")
    if package is None or package.origin is None:
        sys.exit("graph-opt: its Python package is missing; install it again")
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(package.origin).parent / "bin/graph-opt", ["graph-opt", *sys.argv[1:]])
