from tests.workflows.modes.gate.common import (
    GATE,
    SOUND,
    UNIT,
    get_error_code,
    is_review_unspent,
    list_called_roles,
    write_json,
    write_test_receipt,
)


def test_gate_spends_nothing_when_request_is_invalid(project):
    project.create_change({"add.py": SOUND})
    packet_path = write_json(project, "packet.json", {"reviewer_ancestry": ["Ann"]})
    assert get_error_code(project, *GATE, "--author", "Alpha") == "reviewer-is-author"
    assert (
        get_error_code(project, *GATE, "--packet", packet_path) == "reviewer-descends-from-author"
    )
    assert get_error_code(project, *GATE, "--boundary", "slice") == "undeclared-boundary"
    assert get_error_code(project, *GATE, "main") == "candidate-unchanged"
    assert get_error_code(project, *UNIT) == "no-assurance"
    assert get_error_code(project, *GATE, "--budget", "reviews=2") == "budget-above-cap"

    project.commit_files({"README.md": "Only words.\n"})
    options = ("--reviewer", "ruff", "--base", "HEAD^")
    assert get_error_code(project, *GATE, *options) == "no-reviewable-files"

    later_commit = project.run_git("commit-tree", "-pmain", "-mLater", "main^{tree}")
    assert get_error_code(project, *GATE, "--base", later_commit) == "baseline-not-ancestor"

    project.write_files({"add.py": "half done"})
    assert get_error_code(project, *GATE) == "uncommitted-changes"
    assert is_review_unspent(project)


def test_gate_reviews_only_when_test_receipt_is_bound_independent_and_passing(project):
    def run_gate(expect, **overrides):
        receipt_path = write_test_receipt(project, **overrides)
        return project.run_relook(*UNIT, "--test-receipt", receipt_path, "--json", expect=expect)

    project.create_change({"add.py": SOUND})
    for revision in (project.run_git("rev-parse", "main"), "feature"):
        assert run_gate(2, candidate_revision=revision).error_code == "test-receipt-wrong-candidate"
    assert run_gate(2, baseline_revision="0000000").error_code == "test-receipt-wrong-baseline"
    assert run_gate(2, issuer="ann/tester").error_code == "test-receipt-not-independent"
    assert run_gate(2, receipt_kind="diagnostic").error_code == "test-receipt-wrong-kind"
    assert run_gate(1, verdict="FAIL").json["outcome"] == "assurance-failed"
    skipped_command = {"command": "mypy", "result": "not_run"}
    assert "NOT_RUN" in run_gate(1, commands=[skipped_command]).json["blocker"]
    status = project.run_relook(*UNIT, "--check", "false", "--json", expect=1).json
    assert status["tests"] == [{"id": None, "command": "false", "result": "FAILED"}]
    assert "`false`" in status["blocker"]
    assert is_review_unspent(project)

    assert run_gate(0).json["verdict"] == "ACCEPT"
    assert run_gate(2, verdict="FAIL").error_code == "test-receipt-failed"
    assert list_called_roles(project) == ["review"]


def test_gate_accepts_baseline_when_branch_is_behind_upstream(project):
    project.create_change({"upstream.py": SOUND})
    project.run_git("remote", "add", "origin", str(project.directory / "origin"))
    project.run_git("update-ref", "refs/remotes/origin/main", "HEAD")
    project.run_git("branch", "--set-upstream-to", "origin/main", "main")
    project.commit_files({"add.py": SOUND})
    project.run_relook(*GATE, "--base", "main", expect=0)
