"""An edit that only adds lines can still disable a Python test."""

import pytest

from relook.workflows.editing.python_tests import (
    disables_python_test,
    has_module_level_exit,
    list_module_patches,
)

SOURCE = "from add import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"


@pytest.mark.parametrize(
    ("new_source", "is_disabled"),
    [
        (SOURCE + "def test_add():\n    pass\n", True),
        (SOURCE + "add = lambda a, b: 3\n", True),
        (SOURCE.replace("from add", "from stub"), True),
        (f'"""\n{SOURCE}"""\n', True),
        (SOURCE.replace("assert", "try:\n        assert") + "    except: pass\n", True),
        (SOURCE + "    assert add(0, 0) == 0\n", False),
        (SOURCE.replace("import add", "import add, sub") + "def test_sub(): assert sub\n", False),
    ],
)
def test_disables_python_test_detects_redefinition_and_nesting(new_source, is_disabled):
    assert disables_python_test(SOURCE, new_source) is is_disabled


@pytest.mark.parametrize(
    ("source", "has_exit"),
    [
        ("import os; os._exit(0)", True),
        ("if True:\n    raise SystemExit", True),
        ("if failed:\n    raise SystemExit(1)", False),
        ("def test_exit():\n    sys.exit(0)", False),
        ('if __name__ == "__main__":\n    sys.exit(0)', False),
    ],
)
def test_has_module_level_exit_detects_successful_exit_on_import(source, has_exit):
    assert has_module_level_exit(source) == has_exit


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import unittest\nunittest.TestCase.assertEqual = print", True),
        ("import test_add\nif True:\n    setattr(test_add, 'test_sum', None)", True),
        ("from shop import cart\ndel cart.total", True),
        ("import sys, os\nsys.path = []\nos.environ['A'] = 'b'", False),
        ("import cart\ndef test_total():\n    cart.rate = 1", False),
    ],
)
def test_list_module_patches_finds_only_load_time_replacements(source, expected):
    assert bool(list_module_patches(source)) == expected
