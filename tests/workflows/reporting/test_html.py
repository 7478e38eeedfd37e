from pathlib import Path

import pytest

from relook.application.mode_registry import list_built_in_modes, load_mode
from relook.engine.rows import AttemptRow, SessionRow
from relook.workflows.core.text import escape_control_characters
from relook.workflows.reporting.diagram import build_diagram
from relook.workflows.reporting.highlight import classify_diff_lines, highlight_source
from relook.workflows.reporting.timeline import Timeline
from tests.workflows.modes.fix.common import ADD, FIX
from tests.workflows.reporting.common import (
    INJECTION_FILE_NAME,
    INJECTION_TEXT,
    Page,
    build_injection_script,
    render_format,
)


def test_html_shows_source_diff_states_and_retry_even_after_gc(project):
    project.create_change({"src/add.py": ADD, "logo.png": b"\0"})
    project.write_script(
        "def review(task): return 'no reply' if get_call_number() == 1 else find_bugs(task)"
    )
    project.run_relook(*FIX, expect=0)
    run_directory = Path(project.get_status()["rundir"])
    page = Page((run_directory / "report.html").read_text())
    assert "Next steps" in page.text
    assert f"checkout: relook apply {run_directory.name}" in page.text
    assert {"k", "removed", "added", "read", "skipped"} <= set(page.list_attribute_values("span"))
    assert (
        "pin → test → review → verify → triage → repair → integrate → triage → review" in page.text
    )
    bar_kinds = list(filter(None, page.list_attribute_values("rect")))
    assert bar_kinds[:3] == ["failed", "waiting", "succeeded"]
    link_targets = {href.removeprefix("#") for href in page.list_attribute_values("a", "href")}
    assert link_targets <= {attrs.get("id") for _, attrs in page.tags}

    project.run_relook("apply", expect=0)
    project.run_relook("gc", expect=0)
    assert not (run_directory / "work").exists()
    text_after_gc = Page(render_format(project, "html")).text
    assert "-    return a - b\n+    return a + b" in text_after_gc
    assert "Next steps" not in text_after_gc


def test_html_is_partial_with_resume_command_when_run_is_stopped(project):
    project.create_change({"add.py": ADD})
    project.run_relook(*FIX, "--budget", "calls=0", expect=3)
    page = Page(render_format(project, "html"))
    assert "stopped, partial report" in page.text
    assert f"relook resume {project.get_status()['id']}" in page.text
    assert page.list_attribute_values("header") == ["warning"]
    assert "unread" in page.list_attribute_values("span")


def test_html_escapes_untrusted_finding(project):
    project.create_change(
        {INJECTION_FILE_NAME: ADD.replace("- b", "- b  # </span><img src=x>\x1b[2J")}
    )
    project.write_script(build_injection_script("review"))
    project.run_relook(*FIX, expect=0)
    page = Page(source := render_format(project, "html"))
    assert escape_control_characters(source) == source
    assert (len(page.list_attribute_values("script")), page.list_attribute_values("img")) == (1, [])
    assert not [name for _, attrs in page.tags for name in attrs if name.startswith(("on", "src"))]
    assert escape_control_characters(INJECTION_TEXT) in page.text
    assert f"{escape_control_characters(INJECTION_FILE_NAME)}:2" in page.text


@pytest.mark.parametrize("path", ["a.py", "a.unknown", "Makefile"])
@pytest.mark.parametrize("code", ["\n'''<b>\n&amp;'''\n\nx", "a\n", "if <a>:\r\n\x0c"])
def test_highlight_source_preserves_text_and_lines(path, code):
    lines = [Page(str(line)).text for line in highlight_source(code, path)]
    assert lines == escape_control_characters(code).split("\n")


def test_classify_diff_lines_does_not_treat_removed_dashes_as_header():
    patch = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n--- x\n+++ y\n"
    assert [css_class for css_class, _ in classify_diff_lines(patch)] == [
        "file",
        "hunk",
        "removed",
        "added",
    ]


@pytest.mark.parametrize("mode", list_built_in_modes())
def test_build_diagram_marks_visited_states_and_edges(mode):
    graph = load_mode(mode).graph
    source, target = (state.name for state in graph.list_diagram_edges()[0][:2])
    diagram = build_diagram(graph, [source, target])
    assert [node.name for node in diagram.nodes if node.visit_count] == [source, target]
    assert [edge.name for edge in diagram.edges if edge.traversal_count] == [f"{source} → {target}"]


def make_attempt(started_at, ended_at=None, job="a", **fields):
    seconds = ended_at and ended_at - started_at
    row = AttemptRow(job, job, 1, job, 0, started_at, 0, ended_at=ended_at, seconds=seconds)
    return row._replace(**fields)


def make_session(started_at, ended_at=None, status=None):
    return SessionRow(1, started_at, ended_at, status, None, None)


def test_timeline_shows_waits_and_omits_pause_before_restart():
    attempts = [
        make_attempt(100, 110, failure="limit"),
        make_attempt(140, 150),
        make_attempt(7350, job="b"),
    ]
    timeline = Timeline(attempts, [make_session(100), make_session(7350, 7400)])
    assert [[tuple(bar) for bar in job.bars] for job in timeline.rows] == [
        [
            ("failed", 0, 10, "limit"),
            ("waiting", 10, 30, "waited 30s"),
            ("succeeded", 40, 10, "10s"),
        ],
        [("unfinished", 50, 50, "unfinished")],
    ]
    assert timeline.restarts == [(50, "interrupted for 2h00m")]


@pytest.mark.parametrize(
    ("launched_at", "expected"),
    [(75, ["waiting for 1m00s"]), (65, ["waiting for 50s", "interrupted for 5s"])],
)
def test_timeline_counts_answer_session_as_interrupted_only_when_attempt_started(
    launched_at, expected
):
    sessions = [make_session(1, 10, "waiting"), make_session(60), make_session(70, 80)]
    timeline = Timeline([make_attempt(launched_at)], sessions)
    assert [restart.description for restart in timeline.restarts] == expected


@pytest.mark.parametrize(
    ("attempt", "resumed_at", "active_seconds", "pause", "description"),
    [
        (make_attempt(101, 152), 146, 52, "9s", "51s (adopted)"),  # Running at the restart.
        (make_attempt(101, 152), 3737, 52, "1h00m", "51s (adopted)"),  # Finished before it.
        (make_attempt(137, 3740, seconds=3), 3737, 40, "1h00m", "3s (adopted)"),  # Not launched.
    ],
)
def test_timeline_counts_worker_time_when_driver_was_killed(
    attempt, resumed_at, active_seconds, pause, description
):
    last_session = make_session(resumed_at, max(resumed_at, attempt.ended_at), "finished")
    timeline = Timeline([attempt], [make_session(100, 137), last_session], {attempt.id})
    assert timeline.active_seconds == active_seconds
    assert [restart.description for restart in timeline.restarts] == [f"interrupted for {pause}"]
    assert [bar.description for bar in timeline.rows[0].bars] == [description]
