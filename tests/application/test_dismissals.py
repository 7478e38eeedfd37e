"""Where dismissals are kept, and whom they reach."""

import pytest

from relook.application.dismissals import Dismissal, DismissalStore
from relook.application.shared_dismissals import (
    SHARED_DISMISSALS_PATH,
    append_shared_dismissals,
    read_shared_dismissals,
)
from relook.application.state_directory import StateDirectory, compute_digest
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.run_config import DismissedClaim
from tests.support.project import Project
from tests.workflows.modes.fix.common import ADD, get_finding_statuses
from tests.workflows.modes.gate.common import WITH_FIXER
from tests.workflows.modes.panel.common import PANEL, write_panel_script

FINGERPRINT, OTHER_FINGERPRINT = "a" * 16, "b" * 16
DISMISSAL = Dismissal(location="add.py:2", consequence="Sums are wrong", reason="Intended")
CLAIM = DismissedClaim(reason='"""\n[[dismissed]]\n\\ é', severity="major", file="a.py", line=2)
REVIEW = ("review", "--reviewer", "alpha")


@pytest.fixture
def state_directory(tmp_path):
    return StateDirectory(tmp_path / "state")


def list_fingerprints(state_directory, root):
    return list(DismissalStore(state_directory, root).read_dismissals())


def test_store_serves_worktrees_clones_and_moved_checkout_but_no_other_repository(
    project, state_directory
):
    project.create_change({"add.py": ADD})
    DismissalStore(state_directory, project.root).add_dismissals({FINGERPRINT: DISMISSAL})
    project.run_git("worktree", "add", "-q", worktree := project.directory / "second", "main")
    assert list_fingerprints(state_directory, worktree) == [FINGERPRINT]
    assert list_fingerprints(state_directory, project.create_clone().root) == [FINGERPRINT]
    moved_root = project.root.rename(project.directory / "moved")
    assert list_fingerprints(state_directory, moved_root) == [FINGERPRINT]

    unrelated = Project(project.directory / "unrelated")
    unrelated.commit_files({"other.py": ""})
    assert list_fingerprints(state_directory, unrelated.root.rename(project.root)) == []


def test_store_migrates_dismissals_filed_under_path_of_any_worktree(project, state_directory):
    project.create_change({"add.py": ADD})
    project.run_git("worktree", "add", "-q", worktree := project.directory / "second", "main")
    for root, fingerprint in ((project.root, FINGERPRINT), (worktree, OTHER_FINGERPRINT)):
        directory = state_directory.dismissals_path / compute_digest(str(root))
        directory.mkdir(parents=True)
        text = '{"place": "add.py:2", "consequence": "Sums are wrong", "reason": "Intended"}'
        (directory / f"{fingerprint}.json").write_text(text)

    assert list_fingerprints(state_directory, worktree) == [FINGERPRINT, OTHER_FINGERPRINT]
    clone_store = DismissalStore(state_directory, project.create_clone().root)
    clone_store.remove_dismissal(OTHER_FINGERPRINT)
    assert clone_store.read_dismissals() == {FINGERPRINT: DISMISSAL}
    assert list_fingerprints(state_directory, worktree) == [FINGERPRINT]


@pytest.mark.parametrize("text", [b"", b"# Ours", b"\xef\xbb\xbf# Ours\r\n"])
def test_append_shared_dismissals_keeps_existing_text_and_adds_each_claim_once(tmp_path, text):
    (path := tmp_path / SHARED_DISMISSALS_PATH).parent.mkdir()
    path.write_bytes(text)
    append_shared_dismissals(tmp_path, {FINGERPRINT: CLAIM})
    append_shared_dismissals(tmp_path, {FINGERPRINT: CLAIM, OTHER_FINGERPRINT: CLAIM})
    assert read_shared_dismissals(tmp_path) == {FINGERPRINT: (CLAIM,), OTHER_FINGERPRINT: (CLAIM,)}
    assert path.read_bytes().startswith(text)


@pytest.mark.parametrize("text", ["<<<<<<< HEAD\n", "dismissed = []\n", "[[dismissed]]\n"])
def test_append_shared_dismissals_leaves_file_unchanged_when_result_is_invalid(tmp_path, text):
    (path := tmp_path / SHARED_DISMISSALS_PATH).parent.mkdir()
    path.write_text(text)
    with pytest.raises(InvalidRequestError, match=SHARED_DISMISSALS_PATH):
        append_shared_dismissals(tmp_path, {FINGERPRINT: CLAIM})
    assert path.read_text() == text


def test_append_shared_dismissals_rejects_symlinked_directory(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (tmp_path / ".relook").symlink_to(outside)
    with pytest.raises(InvalidRequestError) as error:
        append_shared_dismissals(tmp_path, {FINGERPRINT: CLAIM})
    assert (error.value.code, list(outside.iterdir())) == ("not-a-file", [])


@pytest.mark.slow
def test_shared_dismissal_reaches_colleague_only_from_base(project):
    project.create_change({"add.py": ADD})
    project.run_relook(*REVIEW, expect=1)
    assert project.run_relook("dismiss", "F1", "--share", expect=2).error_code == "missing-option"
    arguments = ("dismiss", "F1", "--share", "--reason", "Intended", "--json")
    assert project.run_relook(*arguments, expect=0).json["code"] == 0
    fingerprint = project.get_report()["findings"][0]["fingerprint"]
    result = project.run_relook("dismissals", "--undo", fingerprint, expect=2)
    assert result.error_code == "dismissal-is-shared"
    project.commit_files({}, "Dismiss a finding")

    colleague = project.create_clone()
    colleague.run_relook(*REVIEW, expect=1)
    shared_text = (colleague.root / SHARED_DISMISSALS_PATH).read_text()
    colleague.run_git("switch", "-q", "main")
    colleague.run_git("remote", "remove", "origin")
    colleague.commit_files({SHARED_DISMISSALS_PATH: shared_text})
    colleague.run_git("switch", "-q", "-c", "later")
    colleague.commit_files({"add.py": f"import os\n{ADD}"})
    colleague.run_relook(*REVIEW, expect=0)
    (finding,) = colleague.get_report()["findings"]
    assert (finding["status"], finding["reason"]) == ("dismissed", "Intended")


@pytest.mark.slow
def test_review_reports_finding_again_when_its_dismissal_is_undone(project):
    project.create_change({"add.py": ADD})
    project.run_relook(*REVIEW, expect=1)
    project.run_relook("dismiss", "--all", expect=0)
    project.run_relook(*REVIEW, expect=0)
    fingerprint = project.get_report()["findings"][0]["fingerprint"]
    project.run_relook("dismissals", "--undo", fingerprint, expect=0)
    project.run_relook(*REVIEW, expect=1)


@pytest.mark.slow
def test_dismiss_marks_finding_of_finished_gate_and_keeps_its_outcome(project):
    project.create_change({"add.py": ADD})
    outcome = project.run_relook(*WITH_FIXER, "--json").json["outcome"]
    project.run_relook("dismiss", "F1", "--reason", "Intended", expect=0)
    assert get_finding_statuses(project) == {"F1": "dismissed"}
    assert project.get_status()["outcome"] == outcome

    project.run_git("switch", "-q", "-c", "panel")
    write_panel_script(project, "read = find_bugs")
    project.run_relook(*PANEL, "--fail-on", "major", expect=0)


@pytest.mark.slow
def test_list_shows_open_findings_and_filters_by_mode_and_status(project):
    def list_runs(*arguments):
        statuses = project.run_relook("list", "--json", *arguments, expect=0).json
        return [(status["mode"], status["open_findings"]) for status in statuses]

    project.create_change({"add.py": ADD})
    project.run_relook(*REVIEW, expect=1)
    outcome = project.get_status()["outcome"]
    project.run_relook("fix", "--reviewer", "alpha", "--fixer", "beta", "--no-checks", expect=0)
    assert list_runs("--status", "finished") == [("fix", 0), ("review", 1)]
    assert list_runs("--mode", "review") == list_runs("--status", outcome) == [("review", 1)]
    assert list_runs("--mode", "fix", "--status", "waiting") == []
    assert project.run_relook("list", "--mode", "fx", expect=2).error_code == "unknown-mode"
    assert " 1 open " in project.run_relook("list", "--mode", "review", expect=0).stdout
