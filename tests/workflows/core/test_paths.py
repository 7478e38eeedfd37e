import pytest

from relook.workflows.core import paths

TEXT_BY_WILDCARD = {"*": "x", "[A-Z]": "X"}


def make_matching_name(pattern):
    for wildcard, text in TEXT_BY_WILDCARD.items():
        pattern = pattern.replace(wildcard, text)
    return pattern


def test_is_test_prefilter_accepts_every_glob():
    files = [f"src/{make_matching_name(glob)}" for glob in paths._TEST_FILE_GLOBS.split()]
    files += [
        f"{make_matching_name(glob)}/deep/data.bin" for glob in paths._TEST_DIRECTORY_GLOBS.split()
    ]
    assert [file for file in files if not paths.is_test(file)] == []


@pytest.mark.parametrize("path", ["latest.py", "src/contest/inspect.go", "Testament.md", "spec"])
def test_is_test_rejects_similar_name(path):
    assert not paths.is_test(path)


@pytest.mark.parametrize(
    ("path", "expected"), [("a/cart.py", "cart"), ("a/shop/__init__.py", "shop"), ("a.d.ts", "a")]
)
def test_get_module_name_returns_stem_or_package_directory(path, expected):
    assert paths.get_module_name(path) == expected
