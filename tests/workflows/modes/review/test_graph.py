"""`relook review` from the command line: its outcomes, targets, reviewers and verifiers."""

import pytest

from tests.workflows.modes.review.common import (
    CORRECT_ADD,
    REVIEW,
    WRONG_ADD,
    WRONG_MULTIPLY,
    get_statuses,
)

pytestmark = pytest.mark.slow


def list_providers(project, role):
    return sorted(call["name"] for call in project.list_calls(role))


def test_review_fails_for_confirmed_finding_and_edits_nothing(project):
    project.create_change({"add.py": WRONG_ADD})
    checkout, refs = project.snapshot_checkout(), project.run_git("for-each-ref")

    result = project.run_relook(*REVIEW, expect=1)

    assert "add.py:2: major" in result.stdout
    assert "2 | return a - b" in result.stdout
    assert (project.snapshot_checkout(), project.run_git("for-each-ref")) == (checkout, refs)
    report = project.get_report()
    assert (report["outcome"], report["blocking"]) == ("failed", ["F1"])
    assert report["cross_family_verification"]
    assert list_providers(project, "verify") == ["beta"]
    for format_name in ("md", "html", "sarif"):
        assert "add.py" in project.run_relook("report", "--format", format_name, expect=0).stdout
    statistics = project.run_relook("stats", "--json", expect=0).json
    assert [row["findings_confirmed"] for row in statistics["models"]] == [1, 0]
    project.run_relook("watch")

    project.run_relook("dismiss", "F1", "--reason", "Accepted", expect=0)
    assert project.run_relook(*REVIEW, "--json", expect=0).json["not_shown"] == {"dismissed": 1}


def test_review_passes_when_finding_is_below_threshold_or_diff_is_empty(project):
    project.create_change({"add.py": WRONG_ADD})

    status = project.run_relook(
        *REVIEW, "--verifier", "alpha", "--fail-on", "blocker", "--json", expect=0
    ).json
    empty_status = project.run_relook(*REVIEW, "main", "--json", expect=0).json

    assert (status["outcome"], get_statuses(status)) == ("passed", {"add.py:2": "established"})
    assert not status["cross_family_verification"]
    assert empty_status["outcome"] == "nothing-to-review"


def test_reviewers_are_merged_as_union_and_verify_each_other(project):
    project.create_change({"add.py": WRONG_ADD, "multiply.py": WRONG_MULTIPLY})
    project.write_script("""
        def review(task):
            assert not task["known"]
            findings = [make_finding("add.py", 2)]
            if PROVIDER_NAME == "beta":
                reworded = make_finding("add.py", 2, consequence="Sums break", failure="1 plus 1")
                findings = [reworded, make_finding("multiply.py", 2)]
            return {"examined": task["files"], "findings": findings}
    """)

    status = project.run_relook(*REVIEW, "--reviewer", "beta", "--json", expect=1).json

    assert [(item["file"], item["status"], item["reviewers"]) for item in status["findings"]] == [
        ("add.py", "established", ["alpha", "beta"]),
        ("add.py", "duplicate", ["beta"]),
        ("multiply.py", "established", ["beta"]),
    ]
    ids_by_verifier = {
        call["name"]: [candidate["id"] for candidate in call["task"]["candidates"]]
        for call in project.list_calls("verify")
    }
    assert ids_by_verifier == {"beta": ["F1"], "alpha": ["F2", "F3"]}

    options = ("--reviewer", "beta", "--verifier", "beta", "--json")
    assert project.run_relook(*REVIEW, *options, expect=1).json["id"] != status["id"]

    project.run_relook("dismiss", "F1", "--reason", "Accepted", expect=0)
    status = project.run_relook(*REVIEW, "--reviewer", "beta", "--new", "--json", expect=1).json
    assert status["not_shown"] == {"dismissed": 2}


def test_file_that_ruff_does_not_support_needs_another_reviewer(project):
    project.create_change({"add.js": "const add = (a, b) => a + b;\n", "add.py": CORRECT_ADD})

    project.run_relook("review", "--reviewer", "ruff", expect=1)
    assert list(project.get_report()["unread"]) == ["add.js"]
    project.run_relook(*REVIEW, "--reviewer", "ruff", expect=0)
    assert project.get_report()["reviewed"] == ["add.js", "add.py"]


def test_retry_repeats_only_failed_reviewer(project):
    project.create_change({"add.py": CORRECT_ADD})
    project.write_script("""
        def review(task):
            return find_bugs(task) if PROVIDER_NAME == "alpha" else sys.exit(1)
    """)
    arguments = (*REVIEW, "--reviewer", "beta", "--budget", "retries=0", "--json")

    assert project.run_relook(*arguments, expect=1).json["outcome"] == "incomplete"
    assert list(project.get_report()["unread"]) == ["add.py"]
    project.write_script("")

    assert project.run_relook("resume", "--retry", "--json", expect=0).json["outcome"] == "passed"
    assert list_providers(project, "review") == ["alpha", "beta", "beta"]


def test_staged_review_reads_only_index_against_head(project):
    project.create_change({"multiply.py": WRONG_MULTIPLY})
    project.write_files({"add.py": WRONG_ADD})
    project.run_git("add", "add.py")
    project.write_files({"add.py": CORRECT_ADD, "untracked.py": WRONG_ADD})
    checkout = project.snapshot_checkout()

    staged_status = project.run_relook(*REVIEW, "--staged", "--json", expect=1).json
    dirty_status = project.run_relook(*REVIEW, "--dirty", "--json", expect=1).json

    assert list(get_statuses(staged_status)) == ["add.py:2"]
    assert list(get_statuses(dirty_status)) == ["multiply.py:2", "untracked.py:2"]
    assert project.snapshot_checkout() == checkout


def test_staged_review_reads_temporary_index_of_commit_hook(project):
    project.create_change({"add.py": CORRECT_ADD})
    project.write_files({"add.py": WRONG_ADD})
    project.env["GIT_INDEX_FILE"] = ".git/next-index.lock"
    project.run_git("add", "-A")

    status = project.run_relook(*REVIEW, "--staged", "--json", expect=1).json

    assert get_statuses(status) == {"add.py:2": "established"}


def test_verifier_gets_change_and_intent_and_can_exempt_findings(project):
    statuses = ["pre-existing", "pre_existing", "intended", "harmless", "unresolved"]
    old_source = "kept = a - b\nremoved = 1\n"
    new_source = "kept = a - b\n" + "".join(f"added{index} = a - b\n" for index in range(4))
    project.create_change({"add.py": new_source}, base={"add.py": old_source})
    intent_path = project.directory / "intent.md"
    intent_path.write_text("Subtract the operands.")
    project.write_script(f"""
        def verify(task):
            assert "Subtract the operands." in PROMPT and "Change things" in PROMPT
            assert "-removed = 1" in PROMPT and "2 removed = 1" in PROMPT
            pairs = zip(task["candidates"], {statuses})
            return {{"verdicts": [{{"candidate": c["id"], "status": s}} for c, s in pairs]}}
    """)

    result = project.run_relook(*REVIEW, "--intent", intent_path, expect=1)

    report = project.get_report()
    assert list(get_statuses(report).values()) == [
        "not introduced",
        "established",  # The base does not have the quoted line.
        "intended",
        "harmless",
        "unresolved",
    ]
    assert report["blocking"] == ["F2", "F5"]
    assert [line for line in range(1, 6) if f"add.py:{line}:" in result.stdout] == [2, 5]


def test_revised_severity_decides_outcome_and_nit_is_only_counted(project):
    project.create_change({"add.py": WRONG_ADD})
    project.write_script("""
        def verify(task):
            (verdict,) = confirm_bugs(task)["verdicts"]
            return {"verdicts": [verdict | {"revision": {"severity": "nit"}}]}
    """)

    assert project.run_relook(*REVIEW, "--json", expect=0).json["not_shown"] == {"trivial": 1}
    assert "add.py:2: nit" in project.run_relook(*REVIEW, "--fail-on", "nit", expect=1).stdout


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (("--reviewer", "alpha", "--verifier", "ruff"), "agent-required"),
        (("--reviewer", "alpha", "--reviewer", "beta", "--reviewer-model", "x"), "invalid-option"),
        (("--staged", "--dirty"), "conflicting-options"),
    ],
)
def test_review_rejects_invalid_request(project, options, code):
    project.create_change({"add.js": "const add = (a, b) => a - b;\n"})
    assert f"[{code}]" in project.run_relook("review", *options, expect=2).stderr
