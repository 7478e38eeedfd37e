"""A check tests the whole commit and nothing else, or does not run."""

from types import SimpleNamespace

import pytest

from relook.adapters.executors.command_attempt import CheckAttempt
from relook.adapters.git import case_folding
from relook.engine.errors import InvalidRequestError
from tests.adapters.environments.test_setup import build_setup_config
from tests.workflows.modes.fix.common import FIX, SOUND


@pytest.mark.slow
def test_check_gets_committed_code_when_setup_installs_modified_copy(project):
    setup = "echo MODIFIED >> sound.py && mkdir -p node_modules && cp sound.py node_modules/"
    project.create_change({"sound.py": SOUND}, build_setup_config(setup))
    check = "grep -q identity node_modules/sound.py && ! grep MODIFIED node_modules/sound.py"
    project.run_relook(*FIX, "--check", check, expect=0)


@pytest.mark.slow
def test_run_is_rejected_when_script_would_import_installed_copy(project):
    script = "PYTHONPATH=vendor/site-packages python3 -P -c 'import sound'\n"
    files = {"check.sh": script, "vendor/site-packages/sound.py": SOUND}
    project.create_change({"sound.py": SOUND}, files)
    result = project.run_relook(*FIX, "--check", "sh check.sh", expect=2)
    assert result.error_code == "check-imports-original"


def test_check_is_rejected_when_paths_collide_on_case_insensitive_disk(monkeypatch):
    monkeypatch.setattr(case_folding, "is_case_insensitive", lambda path: True)
    entries = [SimpleNamespace(raw_path=path) for path in (b"test_a.py", b"Test_a.py")]
    attempt = SimpleNamespace(
        _environment=SimpleNamespace(tree=None),
        _request=SimpleNamespace(commit="head"),
        _workspace=SimpleNamespace(list_files=lambda commit: entries),
    )
    with pytest.raises(InvalidRequestError) as error:
        CheckAttempt._verify_paths_are_distinct(attempt)
    assert error.value.code == "case-collision"
