"""A version that the user saves during a swap is kept."""

import sys

import pytest

from relook.adapters import atomic_rename
from relook.adapters.filesystem import File
from relook.adapters.git import file_swap

OLD, NEW = File(b"old", 0o100644), File(b"new", 0o100644)


def swap_versions(directory, old=OLD, new=NEW):
    (new_path := directory / "new.tmp").write_bytes(NEW.content)
    try:
        return file_swap.swap_file(directory / "a.py", old, new, new_path)
    finally:
        new_path.unlink(missing_ok=True)


def read_directory(directory):
    return {
        path.name: path.read_bytes() for path in directory.iterdir() if path.name != "gitconfig"
    }


@pytest.mark.parametrize("supports_flags", [True, False])
@pytest.mark.parametrize(("old", "new"), [(OLD, NEW), (OLD, None), (None, NEW)])
def test_swap_file_replaces_only_expected_version(tmp_path, monkeypatch, supports_flags, old, new):
    if not supports_flags:
        monkeypatch.setattr(atomic_rename, "_rename_with_flag", lambda *_: False)
    (path := tmp_path / "a.py").write_bytes(b"user")
    assert not swap_versions(tmp_path, old, new)
    assert read_directory(tmp_path) == {"a.py": b"user"}
    path.unlink()
    if old:
        assert not swap_versions(tmp_path, old, new)
        assert read_directory(tmp_path) == {}
        path.write_bytes(old.content)
    assert swap_versions(tmp_path, old, new)
    assert read_directory(tmp_path) == ({"a.py": b"new"} if new else {})


@pytest.mark.skipif(sys.platform != "linux", reason="leases are specific to Linux")
def test_swap_file_keeps_file_that_is_open_for_writing(tmp_path):
    (path := tmp_path / "a.py").write_bytes(OLD.content)
    with path.open("ab") as file:
        assert not swap_versions(tmp_path)
        file.write(b" user")
    assert read_directory(tmp_path) == {"a.py": b"old user"}


@pytest.mark.parametrize(
    ("content", "later_content", "expected"),
    [
        (b"old", b"new", {"a.py": b"new"}),
        (b"user", b"new", {"a.py": b"user"}),
        (b"user", b"later", {"a.py": b"later", "a.py.saved1": b"user"}),
    ],
)
def test_recover_swap_files_keeps_every_saved_version(
    tmp_path, monkeypatch, content, later_content, expected
):
    (path := tmp_path / "a.py").write_bytes(content)
    with monkeypatch.context() as patch:  # A crash immediately after the exchange.
        patch.setattr(file_swap, "_resolve_swap_file", lambda *_, **__: True)
        swap_versions(tmp_path)
    path.write_bytes(later_content)
    file_swap.recover_swap_files(path)
    assert read_directory(tmp_path) == expected
