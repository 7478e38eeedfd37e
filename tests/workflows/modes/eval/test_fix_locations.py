import difflib

import pytest

from relook.workflows.modes.eval.fix_locations import locate_fix

SOURCE = '''\
import os

def get_total(items):
    """Add the prices."""
    total = 0  # In cents.
    for item in items:
        total -= item
    return total
'''


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_lines"),
    [
        ("-=", "+=", [7]),
        ("    return", "        return", [8]),
        ("    for", "    items = items or []\n    for", [5]),
        ("    return total\n", "    return total\n\ndef other():\n    pass\n", []),
        ("import os", "import sys", []),
        ("Add the", "Sum the", []),
        ("cents", "dollars", []),
    ],
)
def test_locate_fix_finds_only_changed_code_in_definitions(old_text, new_text, expected_lines):
    fixed = SOURCE.replace(old_text, new_text)
    patch = "".join(difflib.unified_diff(SOURCE.splitlines(True), fixed.splitlines(True)))
    located = locate_fix("a.py", SOURCE.encode(), fixed.encode(), patch)
    assert [location.line_start for location, _ in located] == expected_lines
