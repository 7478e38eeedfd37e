"""A change that adds two bugs to a real package, tenacity."""

import shutil
import sys
from pathlib import Path

import tenacity

FILE = "tenacity/_utils.py"
BUGGY_SOURCE = """

def is_first(label: str) -> bool:
    return label.lower() is "1st"


def reset() -> None:
    raise NotImplemented
"""
REPAIRS = frozendict(
    {
        '    return label.lower() is "1st"\n': '    return label.lower() == "1st"\n',
        "    raise NotImplemented\n": "    raise NotImplementedError\n",
    }
)
TEST_SOURCE = """\
import unittest

from tenacity import _utils


class Utilities(unittest.TestCase):
    def test_first(self):
        self.assertTrue(_utils.is_first(_utils.to_ordinal(1)))

    def test_reset(self):
        self.assertRaises(NotImplementedError, _utils.reset)
"""
CHECK = f"{sys.executable} -m unittest"


def plant_bugs(project):
    """Commit the package with the bugs, and return the expected text of `FILE` after the fixes."""
    ignore_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(tenacity.__file__).parent, project.root / "tenacity", ignore=ignore_caches)
    text = (project.root / FILE).read_text() + BUGGY_SOURCE
    project.create_change({FILE: text, "test_utils.py": TEST_SOURCE})
    for bug, repair in REPAIRS.items():
        text = text.replace(bug, repair)
    return text.strip()
