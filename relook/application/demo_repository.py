"""The demo's repository: a tiny shop, and a branch that adds three real bugs with their tests."""

import shlex
import sys
from pathlib import Path

from relook.adapters.git.runner import Git

CHECK_COMMAND = f"{shlex.quote(sys.executable)} -m unittest"

MAIN_FILES = {
    "README.md": "# shop\n",
    "cart.py": """\
def compute_total(prices, discount=None):
    cents = sum(prices)
    return discount.apply(cents) if discount else cents
""",
}

BRANCH_FILES = {
    "README.md": "# shop\n\nUse the code SAVE10 for a tenth off.\n",
    "discounts.py": """\
class Discount:
    def __init__(self, code):
        self.code = code

    def apply(self, cents):
        raise NotImplemented


class Percent(Discount):
    def __init__(self, code, percent):
        super.__init__(code)
        self.percent = percent

    def apply(self, cents):
        return cents * (100 - self.percent) // 100


def find_discount(code):
    if code.strip().upper() is "SAVE10":
        return Percent("SAVE10", 10)
    return None
""",
    "test_discounts.py": """\
import unittest

from cart import compute_total
from discounts import Discount, Percent, find_discount


class DiscountTest(unittest.TestCase):
    def test_find_discount_normalizes_code(self):
        self.assertEqual(compute_total([600, 400], find_discount(" save10 ")), 900)

    def test_percent_stores_code(self):
        self.assertEqual(Percent("HALF", 50).code, "HALF")

    def test_base_class_is_abstract(self):
        self.assertRaises(NotImplementedError, Discount("X").apply, 100)
""",
}


def create_demo_repository(root: Path) -> Path:
    """Create the repository in the new directory `root`, and return `root`."""
    root.mkdir()
    git = Git.from_checkout(root).add_config("user.name=demo", "user.email=demo@example.com")
    git("init", "--initial-branch=main")
    _commit_files(git, MAIN_FILES, "Add the cart")
    git("switch", "--create", "discounts")
    _commit_files(git, BRANCH_FILES, "Add discounts")
    return root


def _commit_files(git: Git, files: dict[str, str], message: str) -> None:
    for name, text in files.items():
        (git.cwd / name).write_text(text, encoding="utf-8")
    git("add", "--force", *files)
    git("commit", "--no-gpg-sign", "--message", message)
