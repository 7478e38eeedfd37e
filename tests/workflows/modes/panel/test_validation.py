"""The jobs and commands that a panel rejects, and the runs that it ends without a report."""

import json
from pathlib import Path

import pytest

from relook.adapters.providers.command import CommandProvider
from relook.engine.errors import InvalidRequestError
from relook.workflows.modes.panel.spec import load_spec
from tests.workflows.modes.panel.common import ADD, PANEL, SOUND, write_job, write_panel_script

SPEC = {"problem": "P", "root": "/srv", "exclude": [], "partition": "file", "lenses": ["a", "b"]}
SOURCE = {"name": "source", "paths": ["src/"]}
REMAINDER = {"name": "rest", "paths": [], "remainder": True}


def make_subject_keys(*subjects):
    return {"partition": "subject", "areas": list(subjects)}


def load_spec_with(directory, overrides):
    path = directory / "job.json"
    path.write_text(json.dumps(SPEC | overrides))
    return load_spec(path)


@pytest.mark.parametrize(
    ("overrides", "code", "named_value"),
    [
        ({"root": "shop"}, "invalid-root", "'shop'"),
        ({"root": "/srv/.git/hooks"}, "invalid-root", "'/srv/.git/hooks'"),
        ({"questions": "Why?"}, "invalid-value", "questions: "),
        ({"problem": " "}, "invalid-value", "problem: "),
        ({"lenses": ["one"]}, "invalid-value", "lenses: "),
        ({"coverage": "no"}, "invalid-value", "coverage: "),
        ({"exclude": ["../up"]}, "invalid-value", "'../up'"),
        ({"exclude": ["C:\\x"]}, "invalid-value", repr("C:\\x")),
        ({"exclude": ["./"]}, "invalid-value", "'./'"),
        ({"exclude": ["*.py"]}, "invalid-value", "'*.py'"),
        ({"exclude": ["lib", "Lib/"]}, "invalid-value", "'Lib/' and 'lib'"),
        ({"files": ["src/"]}, "invalid-value", "`files`"),
        ({"areas": [REMAINDER]}, "invalid-value", "`partition`"),
        ({"partition": "subject"}, "invalid-value", "`partition`"),
        (
            make_subject_keys(REMAINDER, REMAINDER | {"name": "more"}),
            "invalid-value",
            "`remainder`",
        ),
        (make_subject_keys({"name": "x", "paths": []}), "invalid-value", "`paths`"),
    ],
)
def test_load_spec_names_invalid_value(tmp_path, overrides, code, named_value):
    with pytest.raises(InvalidRequestError) as error:
        load_spec_with(tmp_path, overrides)
    assert error.value.code == code
    assert named_value in str(error.value)


def test_load_spec_normalizes_paths(tmp_path):
    assert load_spec_with(tmp_path, {"exclude": [".\\a//b\\", "c"]}).exclude == ("a/b/", "c")


@pytest.mark.parametrize(
    ("overrides", "code", "named_value"),
    [
        ({"exclude": ["src"]}, "no-matching-files", "'src'"),
        (make_subject_keys(SOURCE), "file-without-area", "doc.md"),
        (
            make_subject_keys(SOURCE, {"name": "a", "paths": ["src/a.py"]}, REMAINDER),
            "overlapping-areas",
            "src/a.py",
        ),
        (
            make_subject_keys(SOURCE | {"also_read": ["doc.md"]}, REMAINDER)
            | {"exclude": ["doc.md"]},
            "context-excluded",
            "'source'",
        ),
        (
            make_subject_keys(SOURCE | {"also_read": ["src/a.py"]}, REMAINDER),
            "context-in-area",
            "'source'",
        ),
        (
            make_subject_keys(SOURCE | {"also_read": ["long.md"]}, REMAINDER),
            "context-too-large",
            "'source'",
        ),
    ],
)
def test_panel_rejects_job_that_does_not_fit_tree(project, overrides, code, named_value):
    project.commit_files({"src/a.py": ADD, "doc.md": "Text\n", "long.md": "\n" * 2000})

    result = project.run_relook(*PANEL, "--job", write_job(project, **overrides), expect=2)

    assert result.error_code == code
    assert named_value in result.stderr


def test_panel_rejects_invalid_options_before_any_call(project):
    project.commit_files({"a.py": SOUND})
    other_repository = project.directory / "other"
    project.run_git("init", "-q", other_repository)
    commands_by_code = {
        "slot-models-differ": (*PANEL, "--slots", "alpha,alpha", "--slots-model", "big,small"),
        "too-few-workers": (*PANEL, "--workers", "1"),
        "invalid-slots": (*PANEL, "--slots", "alpha"),
        "multiple-repositories": (*PANEL, "a.py", other_repository),
        "conflicting-options": (*PANEL, "a.py", "--job", write_job(project)),
    }
    for code, command in commands_by_code.items():
        assert project.run_relook(*command, expect=2).error_code == code
    commands_by_named_value = {
        str(other_repository): (*PANEL, "--rundir", other_repository / "run"),
        str(project.agent_directory): (*PANEL, "--rundir", project.agent_directory),
        "--go": (*PANEL[:-1], "--fail-on", "major"),
    }
    for named_value, command in commands_by_named_value.items():
        assert named_value in project.run_relook(*command, expect=2).stderr
    assert not project.list_calls()


def test_panel_ends_without_report_when_every_job_of_one_slot_fails(project):
    project.commit_files({"a.py": SOUND})
    write_panel_script(project, "if PROVIDER_NAME == 'beta':\n    sys.exit(1)")

    result = project.run_relook(*PANEL, "--budget", "retries=0", expect=2)

    assert "slot B, beta" in result.stderr
    status = project.get_status()
    assert status["state"] == "silent-slot"
    assert not Path(status["rundir"], "report.md").exists()


def test_panel_ends_when_reader_modifies_shared_snapshot(project):
    project.commit_files({"a.py": SOUND})
    write_panel_script(
        project, "def read(task):\n    write_text('a.py', 'changed')\n    return find_bugs(task)"
    )

    def share_snapshot_between_readers():
        CommandProvider.confines_readers = True

    result = project.run_relook(*PANEL, expect=2, before=share_snapshot_between_readers)

    assert result.error_code == "snapshot-modified"
    assert "(a.py)" in result.stderr
