import json
import subprocess
from pathlib import Path

import pytest

import relook
from relook.adapters.providers.command import CommandProvider
from tests.workflows.modes.eval.common import (
    BUGS,
    FIX_MARKER,
    create_history,
    index_scores,
    make_aacr_labels,
    make_martian_labels,
    make_module,
)

pytestmark = pytest.mark.slow

HISTORY = ("eval", "history", "--json", "--reviewer", "alpha")
# `beta` flags every added line, and `alpha` only those that have a bug.
FLAG_EVERY_LINE = """
    def review(task):
        report_usage(input_tokens=10, output_tokens=5, cost_usd=0.25)
        (file,) = task["files"]
        lines = [line.split()[0] for line in task["diff"].splitlines() if " +" in line[:8]]
        findings = [make_finding(file, int(line)) for line in lines if line.isdigit()]
        if PROVIDER_NAME == "alpha":
            findings = [item for item in findings if item in find_bugs(task)["findings"]]
        return {"examined": [file], "findings": findings}

    def verify(task):
        report_usage(input_tokens=10, output_tokens=5, cost_usd=0.5)
        return confirm_bugs(task)
"""


def confine_readers():
    """Make the scripted providers eligible for a shared snapshot, as the built-in agents are."""
    CommandProvider.confines_readers = True


def get_values(score):
    return tuple(score[key] and score[key]["value"] for key in ("recall", "precision", "f1"))


def test_eval_history_ranks_oracle_above_reviewer_that_flags_every_line(project):
    create_history(project)
    project.write_script(FLAG_EVERY_LINE)
    checkout = project.snapshot_checkout()
    report = project.run_relook(
        *HISTORY, "--reviewer", "beta", expect=0, before=confine_readers
    ).json

    before, after = index_scores(report, "before"), index_scores(report, "after")
    assert [len(case["labels"]) for case in report["cases"]] == [1, 0, 1, 0, 1, 0]
    assert get_values(before["alpha"]) == get_values(after["alpha"]) == (1, 1, 1)
    assert before["alpha"]["recall"]["low"] == pytest.approx(0.4385, abs=1e-4)
    assert before["beta"]["recall"]["value"] == 1
    assert before["beta"]["precision"]["value"] < 0.1
    assert [score["flagged_control_count"] for score in before.values()] == [0, 3, 3]
    assert get_values(after["beta"]) == get_values(after["alpha+beta"]) == (1, 1, 1)
    costs = [scores[name]["usd_per_case"]["value"] for scores in (before, after) for name in scores]
    assert costs == [0.25, 0.25, 0.5, 0.5, 0.75, 1.25]
    assert project.snapshot_checkout() == checkout


def test_eval_history_hides_fix_from_silent_reviewer_that_scores_zero(project):
    create_history(project, ["add"])
    project.commit_files({"relook.toml": f'[[rules]]\ntext = "See {FIX_MARKER}."\n'})
    project.write_script("""
        def review(task):
            append_journal_entry("listed", names=sorted(os.listdir()))
            return {"examined": task["files"], "findings": []}
    """)
    report = project.run_relook(*HISTORY, expect=0).json

    assert get_values(index_scores(report, "after")["alpha"]) == (0, None, 0)
    assert index_scores(report, "after")["alpha"]["usd_per_case"] is None
    listings = [entry["names"] for entry in project.read_journal() if entry["event"] == "listed"]
    assert listings == [["add.py"], ["add.py"]]
    git_directory = Path(report["rundir"], "work", "git")
    command = ["git", "--git-dir", git_directory, "cat-file", "--batch-all-objects", "--batch"]
    stored_objects = subprocess.check_output(command).decode(errors="replace")
    bug, fix = BUGS["add"]
    for text in (stored_objects, json.dumps(project.list_calls())):
        assert bug in text
        assert fix not in text
        assert FIX_MARKER not in text


def test_eval_counts_failed_case_as_missed_after_resume_from_spent_budget(project):
    create_history(project, ["add", "multiply"])
    project.write_script("""
        def review(task):
            return "Nonsense" if task["files"] == ["add.py"] else find_bugs(task)
    """)
    options = ("--controls", "0", "--budget", "retries=0", "--budget", "calls=1")
    partial_report = project.run_relook(*HISTORY, *options, expect=3).json
    assert index_scores(partial_report, "after")["alpha"]["failed_case_count"] == 2

    report = project.run_relook("resume", "--json", "--budget", "calls=9", expect=1).json
    score = index_scores(report, "after")["alpha"]
    assert (report["outcome"], score["failed_case_count"]) == ("incomplete", 1)
    assert get_values(score) == (0.5, 1, pytest.approx(2 / 3))
    assert len(project.list_calls()) == 3
    for format_name in ("md", "html", "sarif"):
        project.run_relook("report", "--format", format_name, expect=0)


def test_eval_fails_blocked_case_and_omits_unstarted_case_from_cost(project):
    create_history(project, ["add", "multiply"])
    project.write_script("""
        def review(task):
            report_usage(input_tokens=10, output_tokens=5, cost_usd=0.25)
            return {"examined": [], "findings": [], "blocked": "The diff is too long"}
    """)
    report = project.run_relook(*HISTORY, "--controls", "0", "--budget", "calls=1", expect=3).json
    assert index_scores(report, "before")["alpha"]["usd_per_case"]["value"] == 0.25

    report = project.run_relook("resume", "--json", "--budget", "calls=9", expect=1).json
    assert index_scores(report, "before")["alpha"]["failed_case_count"] == 2
    assert len(project.list_calls()) == 2


def test_client_evaluates_case_file_with_prompt_of_review_command(project):
    project.create_change(
        {"add.py": make_module("add", "a - b")}, base={"AGENTS.md": "Be exact.\n"}
    )
    project.run_relook("review", "--reviewer", "alpha", expect=1)
    case_path = project.directory / "cases.toml"
    case_path.write_text(
        '[[cases]]\nid = "a"\nhead = "feature"\nlabels = [{ file = "add.py", line_start = 8 }]\n'
    )
    client = relook.Client(project.root, project.config, project.directory / "home")
    run = client.start_run("eval", sources=case_path, reviewer="alpha")

    assert run.wait_for_result().outcome == "reported"
    assert get_values(index_scores(run.get_report().details, "after")["alpha"]) == (1, 1, 1)
    prompts = [(call["name"], call["prompt"]) for call in project.list_calls()]
    assert len(prompts) == 4
    assert prompts[:2] == prompts[2:]


def test_eval_scores_benchmark_files_by_location_and_by_named_judge(project):
    project.create_change({"add.py": make_module("add", "a - b")})
    base, head = project.run_git("rev-parse", "main", "feature").split()
    project.run_git("update-ref", "refs/pull/7/head", head)
    project.run_git("switch", "-q", "main")
    project.run_git("merge", "-q", "--no-ff", "-m", "Merge", "feature")
    paths = [project.directory / name for name in ("positive_samples.json", "shop.json")]
    paths[0].write_text(json.dumps(make_aacr_labels(base, head)))
    paths[1].write_text(json.dumps(make_martian_labels()))
    project.write_script("""
        def match(task):
            label_id = "L9" if get_call_number() == 1 else task["labels"][0]["id"]
            return {"matches": [{"finding": "F1", "labels": [label_id]}]}
    """)
    clones = project.directory / "clones"
    clones.mkdir()
    command = ("eval", *paths, "--json", "--reviewer", "alpha", "--repositories", clones)
    assert str(clones / "acme" / "shop") in project.run_relook(*command, expect=2).stderr
    project.run_git("clone", "-q", "--mirror", ".", clones / "acme" / "shop")
    assert "--judge" in project.run_relook(*command, expect=2).stderr
    report = project.run_relook(*command, "--judge", "beta", expect=0).json

    score = index_scores(report, "after")["alpha"]
    assert (score["found_count"], score["defect_count"], score["false_positive_count"]) == (2, 3, 0)
    assert (report["judge"], len(report["credits"])) == ("beta", 2)
    assert [call["name"] for call in project.list_calls("match")] == ["beta", "beta"]


@pytest.mark.parametrize(
    ("case_fields", "code"),
    [
        ('head = "missing"', "case-unavailable"),
        ('head = "main"\nbase = "feature"', "case-unavailable"),
        ('head = "feature"\nlabels = [{ file = "typo.py", line_start = 1 }]', "invalid-value"),
        (None, "no-cases"),
    ],
)
def test_eval_rejects_unusable_cases_before_any_call(project, case_fields, code):
    project.create_change({"add.py": make_module("add", "a - b")})
    case_path = project.directory / "cases.toml"
    case_path.write_text(f'[[cases]]\nid = "a"\n{case_fields}\n')
    client = relook.Client(project.root, project.config, project.directory / "home")
    with pytest.raises(relook.InvalidRequestError) as error:
        client.start_run("eval", sources=case_path if case_fields else "history", reviewer="alpha")
    assert (error.value.code, project.list_calls()) == (code, [])
