"""Each documented limit, tested at its value and at one more."""

import json
import os
import resource
import sys

import psutil
import pytest

from relook.adapters.git import snapshot
from relook.adapters.git.target import pin_change
from relook.adapters.git.tree_target import pin_tree
from relook.adapters.git.workspace import Workspace
from relook.adapters.providers.replies import parse_last_json_object
from relook.engine.errors import InvalidRequestError
from relook.engine.failures import Failure
from relook.workflows.core.input_files import parse_toml, read_text
from relook.workflows.modes.loop.evals import EvalSuite
from relook.workflows.reporting.baseline import read_baseline
from tests.workflows.modes.fix.common import FIX, SOUND

MEBIBYTE = 1 << 20
MAX_SIZE_CONTENT = (b"x" * 1023 + b"\n") * 1024


def create_sparse_file(file):
    """Extend `file` to 10 GiB, without using disk space."""
    file.touch()
    os.truncate(file, 10 << 30)


def limit_address_space():
    if sys.platform == "linux":
        limit_bytes = psutil.Process().memory_info().vms + (4 << 30)
        resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, limit_bytes))


def test_read_text_enforces_size_limit(tmp_path):
    file = tmp_path / "task.md"
    file.write_bytes(MAX_SIZE_CONTENT)
    assert len(read_text(file)) == MEBIBYTE
    file.write_bytes(MAX_SIZE_CONTENT + b"x")
    with pytest.raises(InvalidRequestError, match=r"\b1 MiB") as error:
        read_text(file)
    assert error.value.code == "file-too-large"


def test_fix_does_not_load_huge_files(project):
    project.create_change({"sound.py": SOUND}, {"relook.toml": "", "docs/dump": "x"})
    for name in ("relook.toml", "docs/dump", "untracked"):
        create_sparse_file(project.root / name)
    result = project.run_relook(*FIX, "--config", "untracked", before=limit_address_space, expect=2)
    assert result.error_code == "file-too-large"
    assert " 1 MiB" in result.stderr
    project.write_config("exclude = ['relook.toml']")  # An unread source file prevents a pass.
    project.run_relook(*FIX, "--dirty", before=limit_address_space, expect=0)
    report = project.get_report()
    assert report["reviewed"] == ["sound.py"]
    assert sorted(report["skipped"]) == ["docs/dump", "relook.toml", "untracked"]


def test_pin_tree_skips_edit_over_size_limit(project, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_EDITED_FILE_SIZE_BYTES", 5)
    project.commit_files({"part/at": "old", "part/past": "old"})
    project.write_files({"part/at": "12345", "part/past": "123456"})
    staging_directory = project.directory / "staging"
    target = pin_tree(staging_directory, project.root / "part")
    workspace = Workspace(staging_directory)
    contents = [workspace.read_file(target.head, name) for name in ("at", "past")]
    assert (contents, list(target.skipped)) == ([b"12345", b"old"], ["past"])


def test_read_baseline_enforces_size_limit(tmp_path):
    file = tmp_path / "baseline.json"
    file.write_text('{"findings": []}'.ljust(MEBIBYTE + 1))
    assert read_baseline(file).open_severities == {}
    os.truncate(file, 256 * MEBIBYTE + 1)
    with pytest.raises(InvalidRequestError, match=r"\b256 MiB") as error:
        read_baseline(file)
    assert error.value.code == "file-too-large"


def test_snapshot_skips_binary_and_oversized_files(project):
    project.create_change(
        {"at": MAX_SIZE_CONTENT, "past": MAX_SIZE_CONTENT + b"x", "binary": b"a\0"}
    )
    staging_directory = project.directory / "staging"
    target = pin_change(staging_directory, project.root, None, None, False)
    changes = Workspace(staging_directory).list_changes(target.base, target.head)
    assert {change.path: change.skip_reason for change in changes} == {
        "at": None,
        "binary": "binary",
        "past": "over 1 MiB",
    }

    project.write_files({"new at": MAX_SIZE_CONTENT, "new past": MAX_SIZE_CONTENT + b"x"})
    assert pin_tree(project.directory / "again", project.root).skipped == {"new past": "over 1 MiB"}


@pytest.mark.parametrize(("is_dirty", "file_count"), [(False, 2), (True, 3)])
def test_pin_change_enforces_file_count_limit(project, monkeypatch, is_dirty, file_count):
    """A committed change counts the changed files. A dirty checkout counts all its files."""
    project.create_change({"a.py": SOUND, "b.py": SOUND})
    monkeypatch.setattr(snapshot, "MAX_FILE_COUNT", file_count)
    pin_change(project.directory / "at", project.root, None, None, is_dirty)
    monkeypatch.setattr(snapshot, "MAX_FILE_COUNT", file_count - 1)
    with pytest.raises(InvalidRequestError, match=f" {file_count - 1} ") as error:
        pin_change(project.directory / "past", project.root, None, None, is_dirty)
    assert error.value.code == "too-many-files"


def test_reply_parser_enforces_size_limit():
    text = "x" * (8 * MEBIBYTE - len(json.dumps({"a": ""})))
    assert parse_last_json_object(json.dumps({"a": text})) == {"a": text}
    with pytest.raises(Failure, match=r"\b8 MiB") as error:
        parse_last_json_object(json.dumps({"a": text + "x"}))
    assert error.value.code == "bad-reply"


@pytest.mark.parametrize(("size_bytes", "exit_code"), [(256 << 10, 0), ((256 << 10) + 1, 3)])
def test_intent_command_enforces_output_size_limit(project, size_bytes, exit_code):
    config = {"intent": {"command": f"yes 2>&- | head -c {size_bytes}"}}
    project.create_change({"sound.py": SOUND}, {"review.config.json": json.dumps(config)})
    result = project.run_relook(*FIX, expect=exit_code)
    assert (" 256 KiB" in result.stdout) == bool(exit_code)


def test_eval_enforces_trial_count_limit():
    template = "[[eval]]\nid = 'a'\ncommand = 'true'\ntrials = {}"
    assert parse_toml(EvalSuite, template.format(20), "input").eval[0].trials == 20
    with pytest.raises(InvalidRequestError, match=r"trials: .* 20") as error:
        parse_toml(EvalSuite, template.format(21), "input")
    assert error.value.code == "invalid-value"
