"""A throwaway checkout for tests of the developer tools."""

import tempfile
import unittest
from pathlib import Path


def make_checkout(test: unittest.TestCase, files: dict[str, str]) -> Path:
    root = Path(test.enterContext(tempfile.TemporaryDirectory())).resolve()
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root
