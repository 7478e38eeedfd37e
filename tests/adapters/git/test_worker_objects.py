import os

import pytest

from relook.adapters.git import history_cache
from tests.adapters.git.checkouts import commit_files, run_git, write_files
from tests.adapters.secrets.dummies import GITHUB_TOKEN


def assert_has_only_reachable_objects(tree):
    objects = run_git(tree, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    reachable_objects = run_git(tree, "rev-list", "--objects", "--no-object-names", "--all")
    assert set(objects.split()) == set(reachable_objects.split())


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """Return an empty history cache that accepts a history of any length."""
    directory = tmp_path / "cache/history"
    monkeypatch.setattr(history_cache, "get_history_cache_directory", lambda: directory)
    monkeypatch.setattr(history_cache, "MIN_COMMIT_COUNT", 2)
    monkeypatch.setattr(history_cache, "RECENT_COMMIT_COUNT", 1)
    return directory


@pytest.fixture
def create_tree(root, pin_target):
    def create_tree():
        workspace, target = pin_target(root)
        tree = workspace.reset_working_tree("one", target.head, with_git=True)
        assert_has_only_reachable_objects(tree)
        return tree

    return create_tree


def test_working_tree_has_history_but_no_unreachable_object(root, pin_target):
    commit_files(root, {"b.py": "committed\n"})
    run_git(root, "tag", "--message=Release", "v1")
    write_files(root, {"b.py": f"stashed {GITHUB_TOKEN}\n"})
    run_git(root, "stash")
    run_git(root, "repack", "-ad")
    write_files(root, {"b.py": f"dangling {GITHUB_TOKEN}\n"})
    run_git(root, "add", "b.py")
    write_files(root, {"b.py": "edited\n"})
    run_git(root, "add", "b.py")
    workspace, target = pin_target(root, dirty=True)

    for commit in (target.base, target.head):
        tree = workspace.reset_working_tree("one", commit, with_git=True)
        run_git(tree, "fsck", "--connectivity-only")

    assert run_git(tree, "describe").startswith("v1-1-")
    assert_has_only_reachable_objects(tree)


def test_runs_share_cached_pack_until_its_tip_is_unreachable(root, cache_directory, create_tree):
    commit_files(root, {"b.py": f"{GITHUB_TOKEN}\n"})
    commit_files(root, {"b.py": "removed\n"})
    create_tree()
    commit_files(root, {"b.py": "later\n"})
    run_git(root, "tag", "--message=Release", "v1")
    create_tree()
    (pack_path,) = cache_directory.glob("*/pack/*.pack")
    assert pack_path.stat().st_nlink == 3

    run_git(root, "reset", "--hard", "HEAD~3")
    run_git(root, "tag", "--delete", "v1")
    create_tree()
    assert not pack_path.exists()

    (entry,) = cache_directory.glob("*/")
    os.utime(entry, (0, 0))
    history_cache.remove_expired_entries()
    assert not entry.exists()


def test_working_tree_has_history_when_cache_is_not_writable(cache_directory, create_tree):
    cache_directory.parent.touch()

    assert run_git(create_tree(), "rev-list", "--count", "HEAD") == "2"


def test_private_repository_has_unicode_setting_of_user(root, pin_target):
    run_git(root, "config", "core.precomposeUnicode", "yes")

    workspace, _ = pin_target(root)

    assert workspace.git.read_text("config", "core.precomposeUnicode") == "true"


def test_history_is_not_cached_when_an_object_is_missing(root, cache_directory, pin_target):
    commit_files(root, {"b.py": "old\n"})
    blob = run_git(root, "rev-parse", "HEAD:b.py")
    commit_files(root, {"b.py": "b\n"})
    workspace, target = pin_target(root)
    (workspace.git_dir / "objects" / blob[:2] / blob[2:]).unlink()

    tree = workspace.reset_working_tree("one", target.head, with_git=True)

    assert run_git(tree, "show", "HEAD:b.py") == "b"
    assert not list(cache_directory.glob("*/pack/*.pack"))
