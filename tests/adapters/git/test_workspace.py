import os

import pytest

from relook.engine.errors import InfrastructureError
from tests.adapters.git.checkouts import NUMBERED_LINES, commit_files, run_git, write_files


def test_list_changes_and_get_patches_cover_every_change_type(root, pin_target):
    base = commit_files(
        root, {"was-binary": b"\0", "deleted.py": "deleted\n", "type-changed": "file\n", "run": ""}
    )
    write_files(
        root, {"type-changed": None, "a.py": None, "deleted.py": None, "was-binary": "text\n"}
    )
    write_files(root, {"moved é.py": NUMBERED_LINES, "image": b"\0\1", "big": "x\n" * 2**20})
    write_files(root, {".gitattributes": "*.py binary\n", "b.py": b"caf\xe9\ndiff --git a b\n"})
    write_files(root, {os.fsdecode(b"\xff"): "latin\n", "z\n*.py": "last\n"})
    (root / "type-changed").symlink_to("b.py")
    (root / "run").chmod(0o755)
    run_git(root, "add", "-A")
    run_git(root, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},sub")
    run_git(root, "commit", "-qm", "everything")
    workspace, target = pin_target(root, "HEAD", base)
    changes = {
        change.path: change for change in workspace.list_changes(target.base_tree, target.head_tree)
    }
    assert {path: change.skip_reason for path, change in changes.items() if change.skip_reason} == {
        "\\xff": "name is not UTF-8",
        "big": "over 1 MiB",
        "image": "binary",
        "sub": "submodule",
        "type-changed": "symlink",
    }
    renamed = changes["moved é.py"]
    assert (renamed.status, renamed.old_path, renamed.added, renamed.removed) == (
        "renamed",
        "a.py",
        1,
        1,
    )
    patches = workspace.get_patches(target.base, target.head)
    expected_fragments = {
        ".gitattributes": "+*.py binary\n",
        "b.py": "-b\n+caf\ufffd\n+diff --git a b\n",
        "deleted.py": "-deleted\n",
        "moved é.py": "-bug\n+line 2\n",
        "run": "new mode 100755\n",
        "was-binary": "+text\n",
        "z\n*.py": "+last\n",
    }
    assert patches.keys() == expected_fragments.keys()
    assert all(text in patches[path] for path, text in expected_fragments.items())
    assert workspace.list_changes(target.head, target.head) == []
    assert workspace.get_patches(target.head, target.head) == {}


def test_read_file_returns_none_for_any_invalid_path(root, pin_target):
    commit_files(root, {"dir/x.py": "x\n"})
    workspace, target = pin_target(root)
    assert workspace.read_file(target.head, "./dir/x.py") == b"x\n"
    for path in ("", "dir", "../b.py", "/b.py", "b.py\n", "b\0", "*.py", "\ud800", "x" * 10**6):
        assert workspace.read_file(target.head, path) is None


def test_read_blobs_yields_in_order_and_can_be_closed_early(root, pin_target):
    workspace, target = pin_target(root)
    blobs = [entry.blob for entry in workspace.list_files(target.head)] * 2000
    assert list(workspace.read_blobs(blobs))[-3::2] == [b"*.log\n", b"b\n"]
    stream = workspace.read_blobs(blobs)
    next(stream)
    stream.close()
    with pytest.raises(InfrastructureError, match="1" * 40) as error:
        list(workspace.read_blobs(["1" * 40]))
    assert error.value.code == "git-failed"


def test_find_files_with_words_matches_whole_words_in_text_files(root, pin_target):
    commit_files(root, {"a:b.py": "use(-x)\n", "part.py": "user\n", "data": b"\0 use "})
    workspace, target = pin_target(root)
    assert workspace.find_files_with_words(target.head_tree, ["use", "bug", ""]) == [
        "a.py",
        "a:b.py",
    ]
    assert workspace.find_files_with_words(target.head, ["-x"]) == ["a:b.py"]
    assert workspace.find_files_with_words(target.head, ["u.e"]) == []
    assert workspace.find_files_with_words(target.head, []) == []


def test_create_commit_is_deterministic_and_replaces_control_characters(root, pin_target):
    workspace, target = pin_target(root)
    arguments = (target.base_tree, target.head, "-m \0\x1b[2J\ud800\r\n\n# body", 1.7e9)
    commit_id = workspace.create_commit(*arguments)
    assert workspace.create_commit(*arguments) == commit_id
    assert workspace.list_commits(target.base, commit_id) == [
        (target.head, "change"),
        (commit_id, "-m \ufffd\ufffd[2J\ufffd\n\n# body"),
    ]
