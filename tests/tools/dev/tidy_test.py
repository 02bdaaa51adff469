import unittest
from pathlib import Path

from tests.tools.dev.checkout import make_checkout
from tools.dev import tidy
from tools.dev.tidy_cache import TidyCache, Unit

FILES = {
    ".clang-tidy": "{Checks: '-*,modernize-use-nullptr', WarningsAsErrors: '*', HeaderFilterRegex: '.*'}\n",
    "ir/graph/graph.cc": '#include "ir/node.h"\n',
    "ir/node.h": '#pragma once\n#include "graphopt/ir/type.h"\n',
    "ir/include/graphopt/ir/type.h": '#pragma once\n#include "ir/node.h"\nint* pointer = nullptr;\n',
    "ir/unused.h": "",
}


def unit_in(root: Path, *flags: str) -> Unit:
    return Unit(root / "ir/graph/graph.cc", (f"-I{root}", "-I", f"{root}/ir/include", *flags))


class TidyCacheTest(unittest.TestCase):
    def key(self, changes: dict[str, str], *flags: str, version: str = "22") -> str:
        root = make_checkout(self, FILES | changes)
        return TidyCache(root / "cache", root, [version]).key(unit_in(root, *flags))

    def test_key_ignores_the_checkout_and_unrelated_files(self) -> None:
        self.assertEqual(self.key({}), self.key({"ir/unused.h": "int unused;\n"}))

    def test_key_follows_everything_that_can_change_the_result(self) -> None:
        edited = [name for name in FILES if name != "ir/unused.h"] + ["ir/.clang-tidy"]
        keys = [self.key({name: FILES.get(name, "") + "\n"}) for name in edited]
        keys += [self.key({}), self.key({}, "-DNDEBUG"), self.key({}, version="23")]
        self.assertEqual(len(set(keys)), len(keys))

    def test_only_passes_are_remembered(self) -> None:
        root = make_checkout(self, FILES)
        cache, unit = TidyCache(root / "cache", root, []), unit_in(root)
        self.assertTrue(tidy.check(root, [unit], cache))
        self.assertTrue(cache.has_passed(cache.key(unit)))

        (root / "ir/include/graphopt/ir/type.h").write_text("int* pointer = 0;\n")
        self.assertFalse(tidy.check(root, [unit], cache))
        self.assertFalse(cache.has_passed(cache.key(unit)))

    def test_a_header_that_no_source_includes_is_linted_alone(self) -> None:
        root = make_checkout(self, FILES)
        source = unit_in(root)
        units = tidy.plan([root / "ir/graph/graph.cc", root / "ir/node.h", root / "ir/unused.h"], {source.path: source})
        self.assertEqual([unit.path.name for unit in units], ["graph.cc", "unused.h"])
