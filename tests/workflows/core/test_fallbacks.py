"""A provider's `fallback`, through the command."""

import pytest

from tests.support.project import wait_until
from tests.workflows.modes.fix.common import ADD, FIX, SOUND
from tests.workflows.modes.panel.common import PANEL

pytestmark = pytest.mark.slow

ALPHA_HAS_LONG_LIMIT = """
if PROVIDER_NAME == "alpha" and not os.path.exists(f"{AGENT_DIRECTORY}/limit-reset"):
    write_text(os.environ["RELOOK_USAGE"], json.dumps({"retry_after": 3600}))
    sys.exit(75)
"""


def set_fallback(project, fallback_name):
    header = "[providers.alpha]\n"
    text = project.config.read_text()
    project.config.write_text(text.replace(header, f'{header}fallback = "{fallback_name}"\n'))


def run_until_paused(project, *arguments):
    """Run the command until a provider is paused, then drain it and return its result."""
    process = project.start_relook(*arguments)
    project.wait_for_calls(1)
    wait_until(lambda: project.get_status()["waits"])
    project.run_relook("drain", expect=0)
    return process.wait()


def test_fallback_takes_calls_only_after_user_sets_it(project):
    project.create_change({"add.py": ADD})
    project.write_script(ALPHA_HAS_LONG_LIMIT)
    assert run_until_paused(project, *FIX, "--no-dod").exit_code == 3
    assert (len(project.list_calls()), project.get_report()["fallback_calls"]) == (1, [])

    set_fallback(project, "beta")
    project.run_relook("resume", expect=0)
    reviewer_tasks = [call["role"] for call in project.list_calls()[1:] if call["role"] != "fix"]
    assert "review" in reviewer_tasks
    calls = project.get_report()["fallback_calls"]
    assert len(calls) == len(reviewer_tasks)
    assert {(call["role"], call["provider"], call["replaced_provider"]) for call in calls} == {
        ("reviewer", "beta", "alpha")
    }
    markdown = project.run_relook("report").stdout
    assert all(call["attempt"] in markdown for call in calls)


def test_cache_keeps_no_review_by_fallback(project):
    project.create_change({"first.py": SOUND})
    project.write_script(ALPHA_HAS_LONG_LIMIT)
    set_fallback(project, "beta")
    project.run_relook(*FIX, "--no-dod", expect=0)
    assert project.get_report()["fallback_calls"]
    (project.agent_directory / "limit-reset").touch()
    # The last run shows that the provider's own review of the same file is cached.
    for new_name, expected_names in [
        ("second.py", ["first.py", "second.py"]),
        ("third.py", ["third.py"]),
    ]:
        project.commit_files({new_name: f"{new_name[0]}_value = 1\n"})
        project.run_relook(*FIX, "--no-dod", expect=0)
        assert project.list_calls()[-1]["task"]["files"] == expected_names


@pytest.mark.parametrize(
    "command",
    [
        PANEL,
        ("gate", "--unit=u", "--author=me", "--reviewer=alpha", "--check=true"),
        ("ultimate", "Add a function.", "--author=alpha", "--reviewer=beta", "--check=true"),
    ],
    ids=lambda command: command[0],
)
def test_fallback_takes_no_call_when_mode_requires_independence(project, command):
    project.create_change({"add.py": ADD})
    project.write_script(ALPHA_HAS_LONG_LIMIT)
    set_fallback(project, "beta")
    run_until_paused(project, *command)
    assert project.get_status()["status"] == "stopped"
    assert project.get_report()["fallback_calls"] == []


@pytest.mark.parametrize("fallback_name", ["alpha", "unknown"])
def test_command_rejects_invalid_fallback(project, fallback_name):
    project.create_change({"add.py": ADD})
    set_fallback(project, fallback_name)
    assert "[invalid-provider-settings]" in project.run_relook(*FIX, "--no-dod", expect=2).stderr
