import pytest

from tests.workflows.modes.panel.common import ADD, PANEL, SOUND, write_panel_script
from tests.workflows.review.test_scope import LARGE_SOURCE

pytestmark = pytest.mark.slow


def test_panel_is_incomplete_when_source_is_unreadable(project):
    project.commit_files({"sound.py": SOUND, "nul.js": b"'\0'\n", "yarn.lock": "a\n"})
    write_panel_script(project)
    assert project.run_relook(*PANEL, "nul.js", expect=2).error_code == "unreadable-source"
    assert "--retry" not in project.run_relook(*PANEL, expect=1).stdout
    report = project.get_report()
    assert (list(report["unread"]), list(report["skipped"])) == (["nul.js"], ["yarn.lock"])


def test_panel_reads_only_changed_span_of_large_file(project):
    project.create_change({"large.py": LARGE_SOURCE + "x = 1\n"}, {"large.py": LARGE_SOURCE})
    write_panel_script(project)
    project.run_relook(*PANEL, "--changed", "main", expect=0)
    assert project.get_report()["reviewed"] == ["large.py"]
    assert [call["task"]["lines"][1] for call in project.list_calls("read")] == [25_001] * 2


@pytest.mark.parametrize(
    ("introduced", "exit_code", "expected_status"),
    [(False, 0, "not introduced"), (True, 1, "established")],
)
def test_panel_fails_only_on_introduced_defect(project, introduced, exit_code, expected_status):
    project.create_change({"add.py": ADD + "x = 1\n"}, {"add.py": ADD})
    write_panel_script(
        project,
        f"""
        def read(task):
            assert "+x = 1" in task["diff"]
            reply = find_bugs(task)
            reply["findings"][0]["introduced"] = {introduced}
            return reply
        """,
    )
    project.run_relook(*PANEL, "--changed", "main", "--fail-on", "major", expect=exit_code)
    assert [item["status"] for item in project.get_report()["findings"]] == [expected_status]
