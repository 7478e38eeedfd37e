import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import relook
from tests.application.scenarios import FIX_OPTIONS, GATE_OPTIONS, LOOP_OPTIONS, PANEL_OPTIONS
from tests.workflows.modes.fix.common import ADD, SOUND
from tests.workflows.modes.loop import common as loop
from tests.workflows.modes.panel import common as panel
from tests.workflows.modes.ultimate import common as ultimate

FOREGROUND = relook.ForegroundDriver()


def set_up_fix(project):
    project.create_change({"add.py": ADD})
    return FIX_OPTIONS


def set_up_gate(project):
    project.create_change({"add.py": SOUND}, base={"plan.md": "Add a function."})
    return GATE_OPTIONS | {"plan": "plan.md"}


def set_up_panel(project):
    project.commit_files({"src/add.py": ADD, "other.py": ADD, "problem.md": "Find wrong sums."})
    panel.write_panel_script(project)
    return PANEL_OPTIONS | {"paths": ["src"], "problem": "problem.md"}


def set_up_loop(project):
    loop.prepare_project(project)
    return LOOP_OPTIONS | {"checks": ["sh check.sh"], "autonomous": True, "only_loop": True}


def set_up_ultimate(project):
    ultimate.set_up_project(project, files={"task.md": "Add a greeting"})
    return {"task": "task.md", "author": "alpha", "reviewer": "beta"}


# The set-up function of each mode, and text that must reach one of its prompts.
SCENARIOS = {
    "fix": (set_up_fix, "a - b"),
    "gate": (set_up_gate, "Add a function."),
    "panel": (set_up_panel, "Find wrong sums."),
    "loop": (set_up_loop, "Make add() add"),
    "ultimate": (set_up_ultimate, "Add a greeting"),
}


@pytest.mark.parametrize(
    "foreground",
    [FOREGROUND, pytest.param(None, marks=pytest.mark.slow)],
    ids=["foreground", "detached"],
)
@pytest.mark.parametrize("mode", SCENARIOS)
def test_start_run_finishes_each_mode_from_another_thread(
    project, client, messages, call_in_thread, mode, foreground
):
    set_up, prompt_text = SCENARIOS[mode]
    run = call_in_thread(client.start_run, mode, foreground=foreground, **set_up(project))
    status = call_in_thread(run.wait_for_result)
    assert (status.mode, status.status, status.exit_code) == (mode, "finished", relook.Code.PASSED)
    assert status.outcome == status.state
    assert status.to_json() == project.run_relook("status", "--json").stdout.strip()
    assert status.to_dict() == project.get_status()
    assert any(prompt_text in call["prompt"] for call in project.list_calls())
    (banner,) = messages
    assert banner.kind == relook.MessageKind.BANNER
    assert str(status.drain_file) in banner.text


def test_client_reviews_and_applies_change_with_detached_driver(project, client, monkeypatch):
    project.create_change({"add.py": ADD})
    project.config.rename(project.root / "config.toml")
    with monkeypatch.context() as patch:
        patch.chdir(project.root)
        patch.setenv("RELOOK_HOME", project.env["RELOOK_HOME"])
        client = relook.Client(repository=".", config="config.toml")

    run = client.start_run("fix", ref="feature", base="main", reviewer="alpha", fixer="beta")
    status = run.wait_for_result()
    assert (status.outcome, status.exit_code) == ("clean", 0)
    assert [(finding.file, finding.status) for finding in run.get_report().findings] == [
        ("add.py", "fixed")
    ]
    assert b"+    return a + b" in run.get_diff()
    run.apply_changes()
    assert "a + b" in (project.root / "add.py").read_text()
    assert not run.get_status().has_unapplied_changes


def test_start_run_installs_no_signal_handler_while_driving_on_main_thread(project, client):
    def get_handlers():
        return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

    project.create_change({"add.py": SOUND})
    handlers_by_event = {}
    foreground = relook.ForegroundDriver(
        on_event=lambda event: handlers_by_event.update({event["event"]: get_handlers()})
    )
    client.start_run("fix", **FIX_OPTIONS, foreground=foreground)
    assert handlers_by_event.keys() == {"began", "entered", "launched", "landed", "ended"}
    assert set(handlers_by_event.values()) == {get_handlers()}


def test_start_run_returns_existing_run_when_request_is_equal(project, client):
    project.create_change({"add.py": SOUND})
    first_run = client.start_run("fix", **FIX_OPTIONS, foreground=FOREGROUND)
    same_run = client.start_run("fix", **FIX_OPTIONS)
    assert (same_run.id, same_run.detached_driver) == (first_run.id, None)
    new_run = client.start_run("fix", **FIX_OPTIONS, new=True, foreground=FOREGROUND)
    assert [run.id for run in client.list_runs()] == [new_run.id, first_run.id]
    assert client.get_run().id == new_run.id
    assert client.get_run(first_run.id[:6]).path == client.get_run(first_run.path).path


def test_clients_run_concurrently_with_separate_state_directories(project, client):
    project.create_change({"add.py": SOUND})
    # The `notify` command runs in the detached driver, so it shows that driver's state directory.
    project.write_config("notify = 'echo $RELOOK_HOME > variable'")
    project.write_script("wait_for_signal('go')")
    state_directories = [project.directory / "home", project.directory / "other"]
    clients = [client, relook.Client(project.root, state_directory=state_directories[1])]
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda client: client.start_run("fix", **FIX_OPTIONS), clients))
    project.wait_for_calls(2)
    project.send_signal("go")
    for owner, run, state_directory in zip(clients, runs, state_directories, strict=True):
        assert run.wait_for_result().outcome == "clean"
        assert run.path.parent == state_directory / "runs"
        assert (run.path / "variable").read_text().strip() == str(state_directory)
        assert [listed.id for listed in owner.list_runs(all_repositories=True)] == [run.id]


@pytest.mark.parametrize(
    ("mode", "options", "error_code", "subject"),
    [
        ("audit", {}, "unknown-mode", "audit"),
        ("fix", {"check": ["true"]}, "unknown-option", "check"),
        ("fix", {"slots": ["alpha", "beta"]}, "unknown-option", "slots"),
        ("fix", {"checks": "true"}, "invalid-option", "checks"),
        ("fix", {"dirty": "yes"}, "invalid-option", "dirty"),
        ("fix", {"workers": 0}, "invalid-option", "workers"),
        ("fix", {"budgets": {"calls": True}}, "invalid-option", "budgets.calls"),
        ("fix", {"ref": "a\0b"}, "invalid-option", "ref"),
        ("fix", {"budgets": {"minutes": 1}}, "unknown-budget", "minutes"),
        ("fix", {"no_dod": True, "checks": ["true"]}, "conflicting-options", "--no-dod"),
        ("fix", {"intent": "absent.md"}, "file-unreadable", "repo/absent.md"),
        ("panel", {"fail_on": "severe"}, "invalid-option", "fail_on"),
        ("panel", {"paths": ["absent"]}, "file-not-found", "repo/absent"),
        ("loop", {}, "invalid-option", "task"),
    ],
)
def test_start_run_rejects_invalid_options(project, client, mode, options, error_code, subject):
    project.create_change({"add.py": SOUND})
    with pytest.raises(relook.InvalidRequestError) as error:
        client.start_run(mode, **options)
    assert error.value.code == error_code
    assert subject in str(error.value)
    assert client.list_runs() == []


def test_client_rejects_repository_when_it_is_not_a_directory(tmp_path):
    with pytest.raises(relook.InvalidRequestError) as error:
        relook.Client(tmp_path / "absent")
    assert error.value.code == "not-a-directory"


def test_preview_run_creates_no_run(project, client):
    project.create_change({"add.py": ADD})
    preview = client.preview_run("fix", **FIX_OPTIONS, checks=["true"])
    assert {"reviewer: alpha", "checks: true"} <= set(preview.lines)
    assert (client.list_runs(), project.list_calls()) == ([], [])


def test_client_manages_repository_setup_and_finished_runs(project, client):
    project.create_change({"add.py": SOUND}, base={"go.mod": ""})
    proposal = client.propose_config()
    assert (proposal.path, proposal.path.exists()) == (project.root / "relook.toml", False)
    assert "go test" in proposal.text
    (installation,) = client.install_skills(["codex"], project=True)
    assert installation.directory == project.root / ".agents" / "skills"
    assert client.render_diagram("fix") == project.run_relook("graph", "fix").stdout.removesuffix(
        "\n"
    )

    run = client.start_run("fix", **FIX_OPTIONS, foreground=FOREGROUND)
    assert client.get_statistics().run_count == 1
    assert run.path / "work" in client.collect_garbage()[run.path]
    assert not (run.path / "work").exists()
