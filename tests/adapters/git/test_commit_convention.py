import pytest

from relook.adapters.git.commit_convention import CommitConvention, detect_convention
from relook.adapters.git.runner import Git
from tests.adapters.git.checkouts import commit_files, run_git

SUBJECT = "Fix F1: the sum is wrong"


@pytest.mark.parametrize(
    ("base_subject", "change_subject", "file_name", "expected"),
    [
        ("Add a", "Add b", "b.py", SUBJECT),
        ("feat: add a", "wip", "b.py", "fix: resolve F1: the sum is wrong"),
        ("feat(api): Add a", "fix(ui): Add b", "b.py", "fix(api): Resolve F1: the sum is wrong"),
        ("Add a", "Add b", "commitlint.config.js", "fix: resolve F1: the sum is wrong"),
        ("[AB-1] Add a", "[AB-2] Add b", "b.py", f"[AB-2] {SUBJECT}"),
        ("AB-1: Add a", "Add b", "b.py", SUBJECT),
        ("net: add a", "ui: add b", "b.py", "net: fix F1: the sum is wrong"),
        (":tada: Add a", ":zap: Add b", "b.py", f":bug: {SUBJECT}"),
    ],
)
def test_subject_follows_history(tmp_path, base_subject, change_subject, file_name, expected):
    root = tmp_path / "project"
    run_git(tmp_path, "init", "-q", "--template=", root)
    base = commit_files(root, {"a.py": "a\n"}, base_subject)
    head = commit_files(root, {file_name: "b\n"}, change_subject)
    convention = detect_convention(Git.from_checkout(root), base, head, ["a.py"])
    assert convention.format_message(SUBJECT) == expected
    assert convention.format_message(expected) == expected


def test_hook_that_lists_types_selects_conventional_commits(root):
    hook_text = "grep -Eq '^(feat|fix|chore): ' $1"
    convention = detect_convention(Git.from_checkout(root), "main", "HEAD", ["a.py"], hook_text)
    assert convention.format_message("Write the evals") == "chore: write the evals"
    assert convention.format_message("Round 1: Add a flag") == "feat: round 1: Add a flag"


def test_conventional_message_has_short_lines_and_indented_body():
    convention = CommitConvention(types=frozenset({"fix"}))
    message = convention.format_message(f"Fix {'word ' * 13}end.\n\n  {'text ' * 40}")
    subject, _, *body_lines = message.split("\n")
    assert subject.endswith("word")
    assert max(map(len, [subject, *body_lines])) <= 72
    assert [line[:6] for line in body_lines] == ["  text"] * 3
