import pytest

from relook.adapters.git import skip_rules
from relook.adapters.git.apply import apply_commits
from relook.adapters.git.tree_target import pin_tree
from tests.adapters.git.checkouts import commit_files, run_git, write_files
from tests.adapters.git.test_apply import assert_apply_rejected, create_fix_commits
from tests.adapters.secrets.dummies import GITHUB_TOKEN, KEY_LINES, PRIVATE_KEY

SOURCE = f'token = "{GITHUB_TOKEN}"\nbug\n'
REDACTED_SOURCE = 'token = "RELOOK_REDACTED_1_"\nbug\n'


def read_all_objects(workspace):
    return (
        workspace.git("cat-file", "--batch-all-objects", "--batch")
        .replace(b"\0", b"")
        .decode(errors="replace")
    )


@pytest.mark.parametrize("is_staged", [False, True])
def test_pin_change_withholds_uncommitted_secrets(root, pin_target, is_staged):
    commit_files(root, {".env": "KEY=\n"})
    write_files(root, {".env": "KEY=private\n", "b.py": SOURCE, "deploy": PRIVATE_KEY})
    (root / "wide.txt").write_text(SOURCE, encoding="utf-16")
    (root / "data.bin").write_bytes(b"\0\1\2 " + GITHUB_TOKEN.encode())
    if is_staged:
        run_git(root, "add", ".")
        run_git(root, "gc", "-q")
    workspace, target = pin_target(root, dirty=True)
    assert target.skipped == dict.fromkeys([".env", "data.bin", "deploy"], skip_rules.SECRET)
    assert target.redacted_lines == {"b.py": (1,), "wide.txt": (1,)}
    assert workspace.read_file(target.head, "b.py").decode() == REDACTED_SOURCE
    assert workspace.read_file(target.head, ".env") == b"KEY=\n"
    stored_text = read_all_objects(workspace)
    assert not any(secret in stored_text for secret in (GITHUB_TOKEN, KEY_LINES[0], "KEY=private"))
    workspace.git("rev-list", "--objects", target.head)  # Fails if any object is missing.


def test_pin_change_omits_staged_secret_when_reviewing_commits(root, pin_target):
    write_files(root, {"b.py": SOURCE})
    run_git(root, "add", ".")
    workspace, _ = pin_target(root)
    assert GITHUB_TOKEN not in read_all_objects(workspace)


def test_pin_change_keeps_committed_and_exempted_values(root, pin_target):
    commit_files(root, {"fixture.py": SOURCE})
    exempted_line = f'key = "{KEY_LINES[0]}"  # gitleaks:allow\n'
    write_files(root, {"b.py": SOURCE + exempted_line})
    workspace, target = pin_target(root, dirty=True)
    assert workspace.read_file(target.head, "b.py").decode() == SOURCE + exempted_line


@pytest.mark.parametrize("subdirectory", ["plain", "project/package"])
def test_pin_tree_redacts_secrets_in_any_directory(root, pin_target, subdirectory):
    directory = root.parent / subdirectory
    write_files(directory, {"b.py": SOURCE, "deploy": PRIVATE_KEY})
    workspace, target = pin_target(directory, pin_function=pin_tree)
    assert (target.redacted_lines, list(target.skipped)) == ({"b.py": (1,)}, ["deploy"])
    assert workspace.read_file(target.head, "b.py").decode() == REDACTED_SOURCE
    assert GITHUB_TOKEN not in read_all_objects(workspace)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_apply_commits_restores_secret_on_edited_line(root, pin_target, encoding):
    (root / "b.py").write_text(SOURCE, encoding=encoding)

    def edit_file(tree):
        (tree / "b.py").write_text("fixed\n" + REDACTED_SOURCE.upper(), encoding=encoding)

    apply_commits(*create_fix_commits(*pin_target(root, dirty=True), edit_file))
    assert (root / "b.py").read_text(encoding) == f'fixed\nTOKEN = "{GITHUB_TOKEN}"\nBUG\n'


def test_apply_commits_rejects_marker_copied_to_another_file(root, pin_target):
    write_files(root, {"b.py": SOURCE})
    arguments = create_fix_commits(*pin_target(root, dirty=True), {"c.py": REDACTED_SOURCE})
    assert_apply_rejected(root, arguments, "merge-conflict", "c.py")


@pytest.mark.parametrize("is_tracked", [False, True])
def test_pin_change_redacts_source_file_with_secret_name(root, pin_target, is_tracked):
    files = {"bin/secrets": "#!/bin/sh\n" + SOURCE, "src/.env.ts": SOURCE, "secrets": "private\n"}
    if is_tracked:
        commit_files(root, dict.fromkeys(files, "old\n"))
    write_files(root, files)
    workspace, target = pin_target(root, dirty=True)
    assert target.skipped == {"secrets": skip_rules.SECRET}
    assert target.redacted_lines == {"bin/secrets": (2,), "src/.env.ts": (1,)}
    assert GITHUB_TOKEN not in read_all_objects(workspace)
