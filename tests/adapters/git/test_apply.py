import pytest

from relook.adapters.git.apply import apply_commits
from relook.adapters.git.tree_target import pin_tree
from relook.engine.errors import InvalidRequestError
from tests.adapters.git.checkouts import (
    NUMBERED_LINES,
    commit_files,
    read_checkout_state,
    read_files,
    run_git,
    write_files,
    write_shell_script,
)

BUGGY_LINES = NUMBERED_LINES.replace("line 2\n", "bug\n")
FIXED_LINES = NUMBERED_LINES.replace("line 2\n", "fixed\n")
TWO_FIXES = ({"a.py": NUMBERED_LINES, "new/[c].py": "c\n"}, {"a.py": FIXED_LINES, "b.py": None})


def create_fix_commits(workspace, target, *edits):
    """Commit each of `edits`, and return the arguments for `apply_commits`.

    An edit is a mapping of files to write, or a function of the working tree's directory.
    """
    head = target.head
    for number, edit in enumerate(edits, 1):
        tree = workspace.reset_working_tree("work", head)
        if callable(edit):
            edit(tree)
        else:
            write_files(tree, edit)
        tree_id = workspace.capture_tree("work", head).tree
        head = workspace.create_commit(tree_id, head, f"Fix {number}", 0)
    return workspace, target, head


def assert_apply_rejected(root, arguments, expected_code, expected_detail="", **options):
    original_state = read_checkout_state(root)
    with pytest.raises(InvalidRequestError) as error:
        apply_commits(*arguments, **options)
    assert error.value.code == expected_code
    assert expected_detail in str(error.value)
    assert read_checkout_state(root) == original_state


def test_apply_commits_as_user_when_branch_has_advanced(root, pin_target):
    arguments = create_fix_commits(*pin_target(root), *TWO_FIXES)
    commit_files(root, {"a.py": BUGGY_LINES + "later\n", "user.py": "1\n"}, "later")
    write_files(root, {"user.py": "staged\n"})
    run_git(root, "add", "user.py")
    write_files(root, {"user.py": "unstaged\n", "new/c.py": "untracked\n"})
    write_shell_script(root / ".git/hooks/commit-msg", 'printf "\\nHooked\\n" >> "$1"')
    assert apply_commits(*arguments) == "Made 2 commits on feature."
    assert run_git(root, "log", "-2", "--format=%an %s %b").split() == (
        ["Ada", "Fix", "2", "Hooked", "Ada", "Fix", "1", "Hooked"]
    )
    assert (root / "a.py").read_text() == FIXED_LINES + "later\n"
    assert run_git(root, "status", "--porcelain") == "MM user.py\n?? new/c.py"
    assert run_git(root, "show", ":user.py") == "staged"
    applied_state = read_checkout_state(root)
    assert "already" in apply_commits(*arguments)
    assert read_checkout_state(root) == applied_state


def test_apply_skips_commits_that_were_applied_earlier(root, pin_target):
    workspace_and_target = pin_target(root)
    apply_commits(*create_fix_commits(*workspace_and_target, TWO_FIXES[0]))
    assert (
        apply_commits(*create_fix_commits(*workspace_and_target, *TWO_FIXES))
        == "Made 1 commit on feature."
    )


def test_apply_accepts_rebased_branch_and_rejects_other_branch(root, pin_target):
    arguments = create_fix_commits(*pin_target(root), {"b.py": "fixed\n"})
    run_git(root, "checkout", "-q", "main")
    commit_files(root, {"a.py": NUMBERED_LINES + "more\n"})
    assert_apply_rejected(root, arguments, "change-not-on-branch", "main")
    run_git(root, "rebase", "-q", "main", "feature")
    assert apply_commits(*arguments) == "Made 1 commit on feature."


@pytest.mark.parametrize(
    ("alter_checkout", "expected_code", "expected_detail"),
    [
        (lambda root: commit_files(root, {"b.py": "user\n"}), "merge-conflict", "b.py"),
        (lambda root: commit_files(root, {"new": "a file\n"}), "merge-conflict", "new/[c].py"),
        (lambda root: write_files(root, {"b.py": "user\n"}), "uncommitted-changes", "b.py"),
        (
            lambda root: run_git(root, "update-index", "--assume-unchanged", "b.py"),
            "uncommitted-changes",
            "b.py",
        ),
        (
            lambda root: write_files(root, {"new/[c].py": "user\n"}),
            "untracked-file-conflict",
            "new/[c].py",
        ),
        (lambda root: write_files(root, {"new": "user\n"}), "file-write-failed", "project/new"),
        (lambda root: (root / "new").symlink_to(".."), "symlink-in-path", "new/[c].py"),
        (
            lambda root: run_git(root, "rebase", "-x", "false", "main", check=False),
            "git-operation-in-progress",
            "rebase",
        ),
        (
            lambda root: write_shell_script(
                root / ".git/hooks/pre-commit", "test -e b.py || ! echo lint"
            ),
            "commit-failed",
            "lint",
        ),
    ],
)
def test_apply_changes_nothing_when_checkout_is_not_ready(
    root, pin_target, alter_checkout, expected_code, expected_detail
):
    arguments = create_fix_commits(*pin_target(root), *TWO_FIXES)
    alter_checkout(root)
    assert_apply_rejected(root, arguments, expected_code, expected_detail)


def test_apply_changes_nothing_when_signing_times_out(root, tmp_path, pin_target):
    arguments = create_fix_commits(*pin_target(root), *TWO_FIXES)
    run_git(root, "config", "commit.gpgSign", "true")
    run_git(root, "config", "gpg.program", write_shell_script(tmp_path / "signer", "sleep 100"))
    assert_apply_rejected(root, arguments, "commit-timeout", timeout_seconds=0.3)
    assert not list((root / ".git").glob("*.lock"))


def test_apply_keeps_edits_of_pre_commit_hook(root, pin_target):
    arguments = create_fix_commits(*pin_target(root), *TWO_FIXES)
    write_shell_script(root / ".git/hooks/pre-commit", "echo formatted >> a.py; git add a.py")
    apply_commits(*arguments)
    assert (root / "a.py").read_text() == FIXED_LINES + "formatted\n" * 2
    assert run_git(root, "status", "--porcelain") == ""


@pytest.mark.parametrize("dirty", [False, True])
def test_apply_preserves_line_endings_encodings_renames_and_modes(root, pin_target, dirty):
    run_git(root, "config", "core.autocrlf", "true")
    commit_files(root, {"crlf": b"a\r\nb\r\n", "latin": b"\xe9\nb\n", "dir/x": "x\n"})
    (root / "latin").chmod(0o600)

    def edit_tree(tree):
        write_files(tree, {"crlf": b"a\nc\n", "latin": b"\xe9\nc\n", "dir/x": None})
        (tree / "dir").rmdir()
        (tree / "b.py").rename(tree / "dir")
        (tree / "a.py").chmod(0o755)
        (tree / "link").symlink_to("a.py")

    apply_commits(*create_fix_commits(*pin_target(root, dirty=dirty), edit_tree))
    assert read_files(root) == {
        ".gitignore": b"*.log\n",
        "a.py": BUGGY_LINES.encode(),
        "crlf": b"a\r\nc\r\n",
        "dir": b"b\r\n",
        "latin": b"\xe9\nc\n",
        "link": "a.py",
    }
    assert (root / "a.py").stat().st_mode & 0o100
    assert (root / "latin").stat().st_mode & 0o777 == 0o600
    assert bool(run_git(root, "status", "--porcelain")) == dirty


def test_apply_edits_only_files_when_target_is_dirty(root, pin_target):
    write_files(root, {"draft.py": NUMBERED_LINES})
    arguments = create_fix_commits(
        *pin_target(root, dirty=True), *TWO_FIXES, {"draft.py": FIXED_LINES}
    )
    write_files(root, {"draft.py": NUMBERED_LINES + "newer\n", "b.py": "user\n"})
    assert_apply_rejected(root, arguments, "merge-conflict", "b.py")
    write_files(root, {"b.py": "b\n"})
    git_files = read_files(root / ".git")
    assert apply_commits(*arguments).startswith("Changed 4 files")
    assert (root / "draft.py").read_text() == FIXED_LINES + "newer\n"
    assert read_files(root / ".git") == git_files
    assert "already" in apply_commits(*arguments)


def test_apply_edits_files_outside_git(tmp_path, pin_target):
    write_files(tmp_path / "notes", {"plan.md": NUMBERED_LINES, "other.md": "user\n"})
    workspace_and_target = pin_target(tmp_path / "notes", "file:plan.md")
    with pytest.raises(InvalidRequestError, match=r"other\.md") as error:
        apply_commits(
            *create_fix_commits(
                *workspace_and_target, {"plan.md": FIXED_LINES, "other.md": "new\n"}
            )
        )
    assert error.value.code == "merge-conflict"
    apply_commits(*create_fix_commits(*workspace_and_target, {"plan.md": FIXED_LINES}))
    assert read_files(tmp_path / "notes") == {
        "plan.md": FIXED_LINES.encode(),
        "other.md": b"user\n",
    }


def test_apply_edits_subdirectory_when_target_is_tree(root, pin_target):
    commit_files(root, {"src/a.py": NUMBERED_LINES, ".gitattributes": "src/*.bat eol=crlf\n"})
    apply_commits(
        *create_fix_commits(
            *pin_target(root / "src", pin_function=pin_tree),
            {"a.py": FIXED_LINES, "new.bat": "x\n"},
        )
    )
    assert read_files(root / "src") == {"a.py": FIXED_LINES.encode(), "new.bat": b"x\r\n"}
    assert (root / "a.py").read_text() == BUGGY_LINES


@pytest.mark.parametrize("is_own_signoff", [True, False])
def test_apply_signs_off_only_when_user_signed_off_change(root, pin_target, is_own_signoff):
    option = "--signoff" if is_own_signoff else "--trailer=Signed-off-by: Bob <bob@example.org>"
    run_git(root, "commit", "-q", "--amend", "--no-edit", option)
    apply_commits(*create_fix_commits(*pin_target(root), {"b.py": "fixed\n"}))
    assert ("Signed-off-by: Ada" in run_git(root, "log", "-1", "--format=%b")) == is_own_signoff
