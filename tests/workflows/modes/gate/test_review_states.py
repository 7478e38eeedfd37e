"""The review and its verdict, through the CLI."""

import pytest

from tests.workflows.modes.gate.common import (
    BROKEN,
    GATE,
    SOUND,
    WITH_FIXER,
    list_called_roles,
    write_json,
    write_review_script,
)


def list_values(findings, key):
    return [finding[key] for finding in findings]


def test_gate_prompts_with_packet_and_accepts_when_there_is_no_finding(project):
    project.create_change({"add.py": SOUND})
    (project.directory / "plan.md").write_text("Add two numbers.")
    packet = {"plan": "plan.md", "standards": ["IEEE 754"], "focus": "overflow", "unit": "other"}
    packet_path = write_json(project, "packet.json", packet)

    status = project.run_relook(*WITH_FIXER, "--packet", packet_path, "--json", expect=0).json

    expected = {
        "outcome": "accept",
        "unit": "sums",
        "verdict": "ACCEPT",
        "candidate_ref": project.run_git("rev-parse", "HEAD"),
        "changed_paths": ["add.py"],
        "tests": [{"id": None, "command": "test -f add.py", "result": "PASSED"}],
        "findings": [],
        "blocker": None,
    }
    assert {key: status[key] for key in expected} == expected
    (call,) = project.list_calls()
    assert all(text in call["prompt"] for text in ("Add two numbers.", "IEEE 754", "overflow"))


def test_gate_accepts_without_repair_when_findings_are_minor_or_preexisting(project):
    project.create_change({"add.py": BROKEN}, base={"old.py": BROKEN})
    write_review_script(
        project,
        "make_finding('add.py', 2, severity='minor')",
        "make_finding('add.py', 1, severity='blocker', introduced=False)",
        "make_finding('old.py', 2, severity='blocker', introduced=False)",
    )
    status = project.run_relook(*WITH_FIXER, "--json", expect=0).json
    assert status["verdict"] == "ACCEPT_WITH_FINDINGS"
    (finding,) = status["findings"]
    assert (finding["priority"], finding["location"]) == ("P2", "add.py:2")
    assert list_values(status["not_introduced"], "location") == ["add.py:1", "old.py:2"]
    assert list_called_roles(project) == ["review"]


def test_gate_blocks_when_serious_finding_is_not_fixable(project):
    project.create_change({"add.py": BROKEN}, base={"old.py": BROKEN})
    write_review_script(
        project,
        "make_finding('add.py', 2)",
        "make_finding('old.py', 2, severity='blocker', introduced=True, fixable=False)",
    )
    status = project.run_relook(*WITH_FIXER, "--json", expect=1).json
    assert (status["outcome"], status["verdict"]) == ("block", "BLOCK")
    assert "F1 (P0, old.py:2)" in status["blocker"]
    assert list_called_roles(project) == ["review"]


def test_static_analysis_finding_counts_only_when_in_hunk(project):
    old_code = "def old():\n    return missing\n" + "\n# filler" * 10 + "\n"
    new_code = f"{old_code}def new():\n    return absent\n"
    project.create_change({"add.py": new_code}, base={"add.py": old_code})
    status = project.run_relook(*GATE, "--reviewer", "ruff", "--json", expect=3).json
    assert list_values(status["findings"], "quote") == ["    return absent"]
    assert list_values(status["not_introduced"], "quote") == ["    return missing"]


def test_finding_in_added_file_is_preexisting_only_when_code_was_moved(project):
    files = {"add.py": "x = a / b\n", "moved.py": "y = a - b\n"}
    project.create_change(files, base={"old.py": "y = a - b\n"})
    write_review_script(
        project, *(f"make_finding({path!r}, 1, introduced=False)" for path in files)
    )
    status = project.run_relook(*GATE, "--json", expect=3).json
    assert list_values(status["findings"], "file") == ["add.py"]
    assert list_values(status["not_introduced"], "file") == ["moved.py"]


def test_finding_is_introduced_when_claim_is_null_or_quoted_lines_are_new(project):
    base = {"add.py": "x = 1\n", "caller.py": "f(1)\n"}
    project.create_change({"add.py": "x = 1\ny = x / 0\n"}, base=base)
    write_review_script(
        project,
        "make_finding('add.py', 1, introduced=False)",
        "make_finding('add.py', 2, introduced=False)",
        "make_finding('caller.py', 1, introduced=None)",
    )
    status = project.run_relook(*GATE, "--json", expect=3).json
    assert list_values(status["findings"], "location") == ["add.py:2", "caller.py:1"]
    assert list_values(status["not_introduced"], "location") == ["add.py:1"]


def test_incomplete_review_has_no_verdict_and_is_repeated_only_after_amendment(project):
    large_files = {f"part{index}.py": "# filler\n" * 1200 for index in range(2)}
    project.create_change(large_files | {"add.py": BROKEN})
    project.write_script("""
        def review(task):
            reply = find_bugs(task)
            reply["findings"] += [] if "add.py" in task["files"] else [{"file": "part1.py"}]
            return reply
    """)
    status = project.run_relook(*WITH_FIXER, "--budget", "retries=0", "--json", expect=1).json
    assert (status["outcome"], status["verdict"], status["receipt"]) == ("incomplete", None, None)
    assert list_values(status["findings"], "location") == ["add.py:2"]
    assert list(project.get_report()["unread"]) == ["part1.py"]

    project.write_script("")
    assert "relook amend" in project.run_relook(*WITH_FIXER, "--new", expect=1).stdout
    assert list_called_roles(project) == ["review"] * 2
    project.run_relook("amend", "--reason", "The reviewer was down", expect=0)
    project.run_relook(*GATE, expect=3)
    assert list_called_roles(project) == ["review"] * 4


@pytest.mark.slow
def test_gate_is_incomplete_when_source_is_unreadable(project):
    project.create_change({"add.py": SOUND, "nul.js": b"'\0'\n"})
    assert project.run_relook(*WITH_FIXER, "--json", expect=1).json["outcome"] == "incomplete"
    assert list(project.get_report()["unread"]) == ["nul.js"]
