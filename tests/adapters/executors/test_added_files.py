import pytest

from relook.adapters.executors.added_files import replace_file
from relook.engine.errors import InvalidRequestError


def test_replace_file_writes_nothing_outside_tree(tmp_path):
    tree, outside = tmp_path / "tree", tmp_path / "outside"
    tree.mkdir()
    outside.mkdir()
    (tree / "tests").symlink_to(outside)
    (tree / "link.py").symlink_to(outside / "link.py")
    for path in ("tests/unit/test.py", "link.py"):
        replace_file(tree, path, b"content")
        assert (tree / path).read_bytes() == b"content"
    with pytest.raises(InvalidRequestError):
        replace_file(tree, "../outside/test.py", b"content")
    assert not list(outside.iterdir())
