import os
import shutil

import pytest

from relook.adapters.git import skip_rules, snapshot
from relook.adapters.git.target import pin_head
from relook.adapters.git.tree_target import pin_tree
from relook.engine.errors import InvalidRequestError
from tests.adapters.git.checkouts import (
    commit_files,
    create_repository,
    read_files,
    run_git,
    write_files,
)

LATIN_1_FILE_NAME = os.fsdecode(b"caf\xe9.txt")


def get_change_statuses(workspace, target):
    return {
        change.path: change.status for change in workspace.list_changes(target.base, target.head)
    }


def list_head_paths(workspace, target):
    return [entry.path for entry in workspace.list_files(target.head)]


def test_pin_change_compares_branch_with_its_merge_base(root, pin_target):
    merge_base = run_git(root, "rev-parse", "main")
    run_git(root, "checkout", "-q", "main")
    commit_files(root, {"later.py": ""})
    run_git(root, "checkout", "-q", "feature")
    write_files(root, {"b.py": "uncommitted\n"})
    workspace, target = pin_target(root)
    assert (target.label, target.base, target.config_commit) == (
        "feature against main",
        merge_base,
        merge_base,
    )
    assert get_change_statuses(workspace, target) == {"a.py": "modified"}
    assert "--dirty" in target.notes[0]


def test_pin_change_prefers_default_branch_of_remote(root, tmp_path, pin_target):
    run_git(root, "branch", "-m", "feature", "stable")
    run_git(tmp_path, "clone", "-q", root, "clone")
    commit_files(tmp_path / "clone", {"c.py": ""})
    workspace, target = pin_target(tmp_path / "clone")
    assert target.label == "stable against origin/stable"
    assert get_change_statuses(workspace, target) == {"c.py": "added"}


def test_pin_change_rejects_shallow_clone_and_suggests_working_command(root, tmp_path, pin_target):
    run_git(root, "checkout", "-q", "main")
    run_git(tmp_path, "clone", "-q", "--depth=1", "-b", "feature", root.as_uri(), "ci")
    clone = tmp_path / "ci"
    with pytest.raises(InvalidRequestError, match="git fetch --unshallow origin") as error:
        pin_target(clone)
    assert error.value.code == "shallow-clone"
    run_git(clone, "fetch", "-q", "--depth=1", "origin", "main:refs/remotes/origin/main")
    with pytest.raises(InvalidRequestError, match=r"git fetch --unshallow$") as error:
        pin_target(clone)
    assert error.value.code == "shallow-clone"
    run_git(clone, "fetch", "--unshallow")
    assert get_change_statuses(*pin_target(clone)) == {"a.py": "modified"}


def test_pin_change_rejects_partial_clone_and_suggests_working_command(root, tmp_path, pin_target):
    run_git(root, "config", "uploadpack.allowFilter", "true")
    run_git(tmp_path, "clone", "-q", "--filter=blob:none", root.as_uri(), "ci")
    with pytest.raises(InvalidRequestError) as error:
        pin_target(tmp_path / "ci", "HEAD", "origin/main")
    assert error.value.code == "partial-clone"
    run_git(tmp_path / "ci", *str(error.value).partition(": git ")[2].split())
    assert get_change_statuses(*pin_target(tmp_path / "ci", "HEAD", "origin/main")) == {
        "a.py": "modified"
    }


def test_pin_change_is_deterministic_and_read_only_when_dirty(root, pin_target):
    write_files(root, {"staged.py": "s\n", "b.py": "staged\n"})
    run_git(root, "add", "-A")
    write_files(root, {"b.py": "unstaged\n", "a.py": None, "new.py": "n\n", "run.log": "ignored"})
    write_files(root, {".env": "KEY=1", ".env.example": "KEY=", "huge": b"x" * (2**20 + 1)})
    write_files(
        root, {LATIN_1_FILE_NAME: "", "env/pyvenv.cfg": "", "env/lib/x.py": "", "__pycache__/a": ""}
    )
    create_repository(root / "nested", {"x": "x"})
    original_files = read_files(root, with_git=True)
    workspace, target = pin_target(root, dirty=True)
    assert read_files(root, with_git=True) == original_files
    assert pin_target(root, dirty=True)[1] == target
    assert get_change_statuses(workspace, target) == {
        ".env.example": "added",
        "a.py": "deleted",
        "b.py": "modified",
        "new.py": "added",
        "staged.py": "added",
    }
    assert workspace.read_file(target.head, "b.py") == b"unstaged\n"
    assert target.skipped == {
        ".env": "looks like a secret",
        "caf\\xe9.txt": "name is not UTF-8",
        "env": "installed dependencies",
        "huge": "over 1 MiB",
        "nested": "nested repository",
    }


def test_pin_change_ignores_filter_and_line_ending_conversions(root, pin_target):
    run_git(root, "config", "filter.case.clean", "tr A-Z a-z")
    run_git(root, "config", "filter.case.smudge", "tr a-z A-Z")
    head = commit_files(root, {".gitattributes": "*.up filter=case\n", "x.up": "UPPER\n"})
    run_git(root, "config", "core.autocrlf", "true")
    write_files(root, {"b.py": "b\r\n", "x.up": "UPPER\n"})
    assert pin_target(root, dirty=True)[1].head == head


def test_pin_change_keeps_files_outside_sparse_checkout(root, pin_target):
    head = commit_files(root, {"excluded/x.py": "x\n", "included/y.py": "y\n"})
    run_git(root, "sparse-checkout", "set", "--sparse-index", "included")
    assert pin_target(root, dirty=True)[1].head == head


def test_pin_change_adds_only_glob_matches_and_keeps_other_files_in_base(root, pin_target):
    commit_files(root, {"docs/old.md": "old\n", ".gitignore": "vendor/\n"})
    write_files(
        root, {"docs/old.md": "edited\n", "docs/deep/new.md": "new\n", "docs/vendor/x.md": ""}
    )
    workspace, target = pin_target(root / "docs", "file:**/*.md")
    assert get_change_statuses(workspace, target) == {
        "docs/old.md": "added",
        "docs/deep/new.md": "added",
    }
    assert workspace.read_file(target.head, "docs/old.md") == b"edited\n"
    assert workspace.read_file(target.base, "b.py") == b"b\n"
    assert get_change_statuses(*pin_target(root, "file:docs/vendor/x.md")) == {
        "docs/vendor/x.md": "added"
    }


def test_pin_change_accepts_file_outside_git(tmp_path, pin_target):
    write_files(tmp_path / "notes", {"[a].md": "a\r\n", "b.txt": "b"})
    workspace, target = pin_target(tmp_path / "notes", "file:[a].md")
    assert (target.kind, target.config_commit) == ("files", None)
    assert get_change_statuses(workspace, target) == {"[a].md": "added"}
    assert workspace.read_file(target.head, "[a].md") == b"a\r\n"


@pytest.mark.parametrize(
    ("ref", "base", "dirty", "expected_code", "expected_detail"),
    [
        ("no-such-ref", None, False, "commit-not-found", "no-such-ref"),
        ("HEAD:a.py", None, False, "commit-not-found", "HEAD:a.py"),
        ("main..feature", None, False, "commit-not-found", "main..feature"),
        ("--all", None, False, "invalid-ref", "--all"),
        (None, "--output=x", False, "invalid-ref", "--output=x"),
        ("main", None, True, "ref-not-checked-out", "main"),
        ("file:*.rst", None, False, "no-matching-files", "*.rst"),
        ("file:", None, False, "no-matching-files", "''"),
        ("file:.env", None, False, "no-matching-files", skip_rules.SECRET),
        ("file:../gitconfig", None, False, "path-outside-root", "../gitconfig"),
        ("file:a.py", "main", False, "base-not-allowed", "main"),
    ],
)
def test_pin_change_rejects_invalid_arguments(
    root, pin_target, ref, base, dirty, expected_code, expected_detail
):
    write_files(root, {".env": "KEY=1"})
    with pytest.raises(InvalidRequestError) as error:
        pin_target(root, ref, base, dirty=dirty)
    assert error.value.code == expected_code
    assert expected_detail in str(error.value)


def test_pin_change_rejects_directory_without_commits(tmp_path, pin_target):
    write_files(tmp_path / "new", {"a.md": "a"})
    with pytest.raises(InvalidRequestError) as error:
        pin_target(tmp_path / "new")
    assert error.value.code == "not-a-repository"
    run_git(tmp_path / "new", "init", "-q")
    with pytest.raises(InvalidRequestError) as error:
        pin_target(tmp_path / "new")
    assert error.value.code == "no-commits"
    assert get_change_statuses(*pin_target(tmp_path / "new", "file:a.md")) == {"a.md": "added"}


def test_pin_change_rejects_unmerged_index(root, pin_target):
    run_git(root, "checkout", "-q", "main")
    commit_files(root, {"a.py": "other\n"})
    run_git(root, "merge", "feature", check=False)
    with pytest.raises(InvalidRequestError) as error:
        pin_target(root, dirty=True)
    assert error.value.code == "unresolved-conflicts"


def test_pin_tree_includes_working_copy_of_checkout_or_subdirectory(root, pin_target):
    commit_files(root, {"src/old.py": ""})
    write_files(root, {"src/new.py": "", "src/x.log": "", "old.log/lib.py": "", "b.py": None})
    assert list_head_paths(*pin_target(root, pin_function=pin_tree)) == [
        ".gitignore",
        "a.py",
        "src/new.py",
        "src/old.py",
    ]
    assert list_head_paths(*pin_target(root / "src", pin_function=pin_tree)) == ["new.py", "old.py"]
    assert list_head_paths(*pin_target(root / "old.log", pin_function=pin_tree)) == ["lib.py"]


def test_pin_tree_includes_files_of_directory_outside_git(tmp_path, pin_target, monkeypatch):
    directory = tmp_path / "plain"
    write_files(directory, {"b/c.py": "c", "a.py": "a", "id_rsa": "", "node_modules/x/i.js": ""})
    os.mkfifo(directory / "pipe")
    (directory / "loop").symlink_to(".")
    (directory / "a.py").chmod(0o755)
    workspace, target = pin_target(directory, pin_function=pin_tree)
    tree = workspace.reset_working_tree("work", target.head)
    assert read_files(tree) == {"a.py": b"a", "b/c.py": b"c", "loop": "."}
    assert os.access(tree / "a.py", os.X_OK)
    assert set(target.skipped) == {"id_rsa", "node_modules"}
    monkeypatch.setattr(snapshot, "MAX_FILE_COUNT", 2)
    with pytest.raises(InvalidRequestError, match=r" 2 files") as error:
        pin_target(directory, pin_function=pin_tree)
    assert error.value.code == "too-many-files"


@pytest.mark.parametrize("kind", ["worktree", "shallow", "alternates"])
def test_standalone_workspace_works_after_move_and_deletion_of_repository(
    root, tmp_path, pin_target, kind
):
    run_git(root, "tag", "-am", "one", "v1")
    run_git(root, "gc", "-q")
    copy = tmp_path / "copy"
    commands = {
        "worktree": ["worktree", "add", "--detach", copy],
        "shallow": ["clone", "--depth=1", root.as_uri(), copy],
        "alternates": ["clone", "--shared", root, copy],
    }
    run_git(root, *commands[kind])
    workspace, target = pin_target(copy, pin_function=pin_head)
    workspace.reset_working_tree("work", target.head, with_git=True)
    shutil.rmtree(root)
    shutil.rmtree(copy)
    moved_directory = workspace.directory.rename(tmp_path / "moved")
    assert not any(
        bytes(tmp_path) in data for data in read_files(moved_directory, with_git=True).values()
    )
    tree = type(workspace)(moved_directory).reset_working_tree("work", target.head, with_git=True)
    assert run_git(tree, "describe", "--dirty") == "v1"
    assert run_git(tree, "remote") == ""
    run_git(tree, "fsck")


def test_pin_change_supports_sha256_repository(tmp_path, pin_target):
    root = create_repository(tmp_path / "sha256", {"a.py": "a\n"}, "--object-format=sha256")
    write_files(root, {"a.py": "b\n"})
    assert get_change_statuses(*pin_target(root, dirty=True)) == {"a.py": "modified"}


def test_pin_change_omits_upstream_commits_when_named_base_lags(root, tmp_path, pin_target):
    run_git(root, "checkout", "-q", "main")
    run_git(tmp_path, "clone", "-q", root, "clone")
    clone = tmp_path / "clone"
    commit_files(root, {"theirs.py": ""})
    run_git(clone, "fetch", "-q")
    run_git(clone, "checkout", "-qb", "topic", "origin/main")
    commit_files(clone, {"mine.py": ""})
    workspace, target = pin_target(clone, "topic", "main")
    assert target.label == "topic against origin/main"
    assert get_change_statuses(workspace, target) == {"mine.py": "added"}
    assert get_change_statuses(*pin_target(clone, "origin/main", "main")) == {"theirs.py": "added"}
