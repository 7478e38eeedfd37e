"""Every mode completes through the API provider, although each request is interrupted once."""

import json
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from relook.adapters.providers.api import provider as api_provider
from tests.adapters.model_apis import scripted_model
from tests.adapters.model_apis.mock_api import MODELS_BY_API
from tests.adapters.model_apis.scripted_model import (
    BROKEN_SOURCE,
    CHECK,
    EDIT_CALL,
    FINDING,
    READ_CALL,
)
from tests.adapters.model_apis.worker_server import ATTEMPT_KEY
from tests.support.project import Project, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ROLE_OPTIONS = ("--reviewer", "one", "--check", CHECK)
GATE_OPTIONS = ("--unit", "sums", "--author", "ann", "--check", "test -f add.py")
# Each has its arguments, its exit code and its outcome.
MODES = frozendict(
    review=(("--reviewer", "one", "--verifier", "two"), 1, "failed"),
    fix=((*ROLE_OPTIONS, "--fixer", "two"), 0, "clean"),
    gate=(("--reviewer", "one", "--fixer", "two", *GATE_OPTIONS), 0, "closed"),
    panel=(("add.py", "--slots", "one,two", "--go"), 0, "reported"),
    loop=(("Add", "--reviewer", "one", "--builder", "two", "--autonomous"), 0, "passed"),
    ultimate=(("Add", *ROLE_OPTIONS, "--author", "two"), 0, "SHIP"),
)
WIRE_FORMATS = ("openai", "anthropic", "google")


class InterruptingModel:
    """A responder that kills the worker and its supervisor when it first gets each request."""

    def __init__(self):
        self.request_counts = Counter()
        self._reply_counts = Counter()  # A later job may have the same task.
        self._lock = threading.Lock()

    def __call__(self, request):
        role, directory = scripted_model.parse_attempt_key(request)
        slot = json.loads((directory / "worker.json").read_text())["base_url"]
        task = (role, slot, (directory / "task.json").read_text())
        with self._lock:
            turn = (*task, self._reply_counts[task], request.tool_call_count)
            self.request_counts[turn] += 1
            is_first = self.request_counts[turn] == 1
        if is_first:
            return kill_attempt(directory)
        response = scripted_model.respond_by_role(request)
        if not response.tool_name:
            self._reply_counts[task] += 1
        return response


def kill_attempt(directory):
    supervisor = psutil.Process(int((directory / "began").read_text()))
    for process in [supervisor, *supervisor.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    # The forked worker ends just after its client, and must not see the connection close first.
    wait_until(lambda: not _is_open_for_writing(directory / "stdout"))


def _is_open_for_writing(path):
    for descriptor in Path("/proc").glob("[0-9]*/fd/1"):  # Of this PID namespace only.
        with suppress(OSError):
            if descriptor.readlink() == path:
                return True
    return False


def create_project(directory, mock_api, api, settings=""):
    project = Project(directory.resolve()).create_change({"add.py": BROKEN_SOURCE})
    project.env["MOCK_KEY"] = ATTEMPT_KEY
    tables = (
        f"[providers.{name}]\napi = '{api}'\nbase_url = '{mock_api.base_url}/{name}'\n"
        f"model = '{MODELS_BY_API[api]}'\nfamily = '{name}'\napi_key_env = 'MOCK_KEY'\n"
        f"check_truncation = false\n{settings}\n"
        for name in ("one", "two")
    )
    project.config.write_text("".join(tables))
    return project


def replace_worker_argv(worker_argv):
    return lambda: setattr(api_provider, "WORKER_ARGV", worker_argv)


def assert_mode_survives_kills(project, mock_api, worker_argv, mode):
    arguments, exit_code, outcome = MODES[mode]
    mock_api.responder = model = InterruptingModel()

    hook = replace_worker_argv(worker_argv)
    result = project.run_relook(mode, *arguments, "--json", expect=exit_code, before=hook)

    assert result.json["outcome"] == outcome
    assert set(model.request_counts.values()) == {2}, "a completed turn was requested again"
    assert not list(Path(result.json["rundir"]).glob("attempts/*/transcript/*"))
    if mode in ("review", "panel"):
        assert [finding["status"] for finding in project.get_report()["findings"]] == [
            "established"
        ]
    else:
        assert project.run_git("show", f"{result.json['branch']}:add.py").endswith("a + b")
    print(f"{mode}: kills by role: {Counter(role for role, *_ in model.request_counts)}")


@pytest.mark.parametrize("api", WIRE_FORMATS)
def test_every_mode_completes_when_worker_is_killed_at_every_turn(
    tmp_path, mock_api, worker_argv, api
):
    for mode in MODES:
        project = create_project(tmp_path / mode, mock_api, api)
        assert_mode_survives_kills(project, mock_api, worker_argv, mode)
    if api == "openai":
        project = create_project(tmp_path / "responses", mock_api, "openai-responses")
        assert_mode_survives_kills(project, mock_api, worker_argv, "fix")


def test_usd_budget_stops_between_turns_and_moved_run_continues(tmp_path, mock_api):
    """This one starts the worker as users do, and names its provider as `API:MODEL`."""
    project = Project(tmp_path.resolve()).create_change({"add.py": BROKEN_SOURCE})
    key = "dummy-key-0123456789"
    project.env |= {"OPENAI_BASE_URL": mock_api.base_url, "OPENAI_API_KEY": key}
    project.config.write_text("[providers.openai]\nprice = { input = 0, output = 50_000 }\n")
    review = scripted_model.build_reply(examined=["add.py"], findings=[])
    mock_api.responder = lambda request: request.select_response([READ_CALL] * 3 + [review])
    old_path, new_path = tmp_path / "old-run", tmp_path / "new-run"

    options = ("--reviewer", "openai:gpt-4.1", "--rundir", old_path, "--json")
    status = project.run_relook("review", *options, "--budget", "usd=1.5", expect=3).json
    assert status["budgets"]["usd"]["spent"] == 2  # Each turn costs one dollar.
    old_path.rename(new_path)
    project.run_relook("resume", new_path, "--budget", "usd=10", expect=0)

    # The last request checks for truncation.
    assert [request.tool_call_count for request in mock_api.requests] == [0, 1, 2, 3, 3]
    assert {request.key for request in mock_api.requests} == {key}
    stored_files = filter(Path.is_file, [*new_path.rglob("*"), *tmp_path.glob("home/**/*")])
    assert not [path for path in stored_files if key.encode() in path.read_bytes()]


def test_commands_run_in_sandbox_without_key(tmp_path, mock_api, worker_argv):
    project = create_project(tmp_path, mock_api, "anthropic")
    project.env |= {"ANTHROPIC_API_KEY": "dummy-vendor-key", "PASSED": "1"}
    with project.config.open("a") as config:
        config.write("[sandbox]\npass_env = ['PASSED', '*_KEY']\n")
    outside_path = tmp_path / "outside"
    outside_path.write_text("private-content")
    command = f"env; cat {outside_path}; echo changed > {outside_path}; echo done"
    calls = [scripted_model.build_command_call(command), EDIT_CALL]

    def respond(request):
        if request.key.startswith("fix:") and request.tool_call_count < len(calls):
            return calls[request.tool_call_count]
        return scripted_model.respond_by_role(request)

    mock_api.responder = respond
    project.run_relook("fix", *MODES["fix"][0], expect=0, before=replace_worker_argv(worker_argv))

    text = [request.text for request in mock_api.requests if request.key.startswith("fix:")][-1]
    assert "PASSED=1" in text
    assert "done\n\n[Exit code 0.]" in text
    assert not [word for word in ("_KEY=", "private-content") if word in text]
    assert outside_path.read_text() == "private-content"


def test_panel_rejects_claims_of_model_that_read_nothing(tmp_path, mock_api, worker_argv):
    project = create_project(tmp_path, mock_api, "openai")

    def respond_without_reading(request):
        if request.key.startswith("read:"):
            return scripted_model.build_reply(examined=["add.py"], findings=[dict(FINDING)])
        if request.key.startswith("verify:") and not request.tool_call_count:
            return replace(READ_CALL, tool_input={"path": "missing.py"})
        return scripted_model.build_script(request)[-1]

    mock_api.responder = respond_without_reading

    arguments = (*MODES["panel"][0], "--budget", "retries=0")
    project.run_relook("panel", *arguments, expect=1, before=replace_worker_argv(worker_argv))

    report = project.get_report()
    assert list(report["unread"]) == ["add.py"]
    assert [finding["status"] for finding in report["findings"]] == ["unresolved"]


def test_review_leaves_invented_quote_unresolved_when_model_confirms_it(
    tmp_path, mock_api, worker_argv
):
    project = create_project(tmp_path, mock_api, "google")
    finding = dict(FINDING, quote="This text is in no file.")
    review = scripted_model.build_reply(examined=["add.py"], findings=[finding])
    mock_api.responder = lambda request: (
        review if request.key.startswith("review:") else scripted_model.respond_by_role(request)
    )

    arguments = (*MODES["review"][0], "--budget", "retries=0")
    project.run_relook("review", *arguments, expect=1, before=replace_worker_argv(worker_argv))

    assert any(request.key.startswith("verify:") for request in mock_api.requests)
    assert [finding["status"] for finding in project.get_report()["findings"]] == ["unresolved"]
