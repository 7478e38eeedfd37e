"""A review by a real server and a model that is too small to make sense.

It tests the protocol, and that nonsense gets no credit. It says nothing about review quality.
"""

import json
import shutil
import subprocess
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

from tests.adapters.model_apis.attempts import run_attempt
from tests.adapters.model_apis.scripted_model import BROKEN_SOURCE
from tests.adapters.providers.support import build_provider
from tests.support.isolation import PROJECT_ROOT
from tests.support.project import Project, wait_until

MODEL_PATH = PROJECT_ROOT / ".tools/model/model.gguf"
SERVER_URL = "http://127.0.0.1:8135"  # The test has a network namespace of its own.
CONTEXT_TOKENS = 4096
CONFIG = f"""
[providers.local]
api = "openai"
base_url = "{SERVER_URL}/v1"
model = "smollm2"
tools = false
max_output_tokens = 200
"""

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@contextmanager
def run_server(log_path):
    assert shutil.which("llama-server"), "llama-server is not installed; see docs/how-to/develop.md"
    argv = ["llama-server", "--model", MODEL_PATH, "--port", SERVER_URL.rpartition(":")[2]]
    argv += ["--ctx-size", str(CONTEXT_TOKENS), "--parallel", "1", "--temp", "0", "--jinja"]
    argv += ["--flash-attn", "off"]
    argv += ["--threads", "1"]  # Several threads spin while other tests take the cores.
    with log_path.open("w") as log, subprocess.Popen(argv, stdout=log, stderr=log) as server:
        try:
            wait_until(lambda: server.poll() is not None or is_server_ready(), timeout_seconds=180)
            assert server.returncode is None, log_path.read_text()
            yield
        finally:
            server.kill()


def is_server_ready():
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{SERVER_URL}/health").is_success
    return False


def run_review(project):
    """Return the exit code, the report, and the events of all attempts."""
    options = ("--reviewer", "local", "--workers", "1", "--budget", "retries=0", "--json")
    result = project.run_relook("review", *options)
    output_paths = Path(result.json["rundir"]).glob("attempts/*/stdout")
    events = [json.loads(line) for path in output_paths for line in path.read_text().splitlines()]
    print(result.stderr, events)
    return result.exit_code, project.get_report(), events


def test_review_by_small_model_gives_valid_report_without_false_pass(tmp_path):
    project = Project(tmp_path.resolve()).create_change({"add.py": BROKEN_SOURCE})
    project.config.write_text(CONFIG)

    with run_server(tmp_path / "server.log"):
        provider = build_provider("local", **tomllib.loads(CONFIG)["providers"]["local"])
        short_output = run_attempt(provider, tmp_path / "attempt", project.root, "Is it done?")
        exit_code, report, events = run_review(project)
        project.commit_files({"add.py": "".join(f"n{index} = {index}\n" for index in range(900))})
        oversized_exit_code, oversized_report, oversized_events = run_review(project)

    # The server applies the schema, and its real token counts pass the check for truncation.
    assert short_output.failure is None
    assert isinstance(short_output.reply["is_done"], bool)

    assert exit_code in (0, 1, 3)  # The model may claim that it is blocked.
    assert any(event["type"] == "usage" and event["output_tokens"] for event in events)
    assert {event["kind"] for event in events if event["type"] == "error"} <= {"bad-reply"}
    if exit_code == 0:
        assert (report["reviewed"], report["unread"]) == (["add.py"], {})
        assert all(event["type"] != "error" for event in events)
    for finding in report["findings"]:
        if finding["status"] == "established":
            assert finding["quote_check"] != "not-found"
            assert finding["evidence"] == "read"  # The model cannot have run anything.

    # The diff has more tokens than the context window.
    assert (oversized_exit_code, oversized_report["reviewed"]) == (3, [])
    assert [event["kind"] for event in oversized_events if event["type"] == "error"] == ["blocked"]
