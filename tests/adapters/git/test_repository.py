from concurrent.futures import ThreadPoolExecutor

import pytest

from relook.adapters.git.repository import Repository
from tests.adapters.git.checkouts import read_files, run_git, write_files, write_shell_script

BRANCH = "relook/run"


@pytest.fixture
def publish_edit(root, pin_target):
    """Return a function that publishes `text` as b.py, and returns the branch and commit id."""
    workspace, target = pin_target(root)

    def publish_edit(text):
        write_files(workspace.reset_working_tree("work", target.head), {"b.py": text})
        tree_id = workspace.capture_tree("work", target.head).tree
        commit_id = workspace.create_commit(tree_id, target.head, text, 0)
        return Repository(root).publish_branch(workspace, commit_id, BRANCH), commit_id

    return publish_edit


def test_publish_branch_moves_only_its_own_branch(root, publish_edit):
    write_shell_script(root / ".git/hooks/reference-transaction", "exit 1")
    original_state = read_files(root), (root / ".git/index").read_bytes()
    assert publish_edit("one") == publish_edit("one")
    branch_name, commit_id = publish_edit("two")
    assert (branch_name, run_git(root, "rev-parse", BRANCH)) == (BRANCH, commit_id)
    assert run_git(root, "show", f"{BRANCH}:b.py") == "two"
    assert (read_files(root), (root / ".git/index").read_bytes()) == original_state
    repository = Repository(root)
    assert repository.find_merge_base("feature", commit_id) == repository.resolve_commit("feature")
    run_git(root, "fsck")


@pytest.mark.parametrize(
    "git_arguments",
    [
        ["checkout", BRANCH],
        ["worktree", "add", "../linked", BRANCH],
        ["branch", "-f", BRANCH, "main"],
        ["rebase", "--exec=false", "main", BRANCH],
    ],
)
def test_publish_branch_uses_new_name_when_user_changed_or_uses_branch(
    root, publish_edit, git_arguments
):
    publish_edit("one")
    run_git(root, *git_arguments, check=False)
    user_tip = run_git(root, "rev-parse", BRANCH)
    assert [publish_edit(text)[0] for text in ("two", "three")] == [f"{BRANCH}-2"] * 2
    assert run_git(root, "rev-parse", BRANCH) == user_tip


def test_publish_branch_avoids_conflict_with_branch_named_relook(root, publish_edit):
    run_git(root, "branch", "relook")
    assert publish_edit("one")[0] == "relook-run"


def test_swap_ref_text_succeeds_for_one_concurrent_caller_and_survives_gc(root):
    repository, ref = Repository(root), "refs/relook/units/one"
    assert repository.read_ref_text(ref) is None
    with ThreadPoolExecutor(6) as pool:
        results = list(
            pool.map(lambda index: repository.swap_ref_text(ref, f"run {index}\n", None), range(6))
        )
    assert results.count(True) == 1
    run_git(root, "gc", "-q", "--prune=now")
    stored_text = f"run {results.index(True)}\n"
    assert repository.read_ref_text(ref) == stored_text
    assert not repository.swap_ref_text(ref, "amended", "another run")
    assert repository.swap_ref_text(ref, "amended", stored_text)
    assert repository.read_ref_text(ref) == "amended"
