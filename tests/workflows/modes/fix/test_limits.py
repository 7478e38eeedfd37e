"""Rate limits, cost budgets, provider failures, and workers that hang."""

import itertools
from dataclasses import replace

import pytest

from tests.support.project import alter_each_launch, is_alive, wait_until
from tests.workflows.modes.fix.common import ADD, FIX, SOUND, make_partition_files

pytestmark = pytest.mark.slow


def test_rate_limit_survives_driver_kill_without_call_or_retry(project):
    project.create_change(make_partition_files(10))
    project.write_script("""
        def review(task):
            if not os.path.exists(f"{AGENT_DIRECTORY}/signals/reset"):
                report_usage(retry_after=20)
                sys.exit(75)
            return find_bugs(task)
    """)
    driver = project.start_relook(*FIX, "--workers", 3, "--budget", "retries=0")
    project.wait_for_calls(3)
    wait_until(lambda: (status := project.get_status())["waits"] and not status["workers"])
    driver.kill()
    project.send_signal("reset")
    (rate_limit,) = project.get_status()["waits"]
    assert rate_limit["until"] >= project.list_calls()[0]["at"] + 20
    assert "alpha is at its limit until" in project.run_relook("status").stdout

    drained_driver = project.start_relook("resume")
    wait_until(lambda: project.get_status()["status"] == "running")
    project.run_relook("drain")
    assert (drained_driver.wait().exit_code, len(project.list_calls())) == (3, 3)

    assert project.run_relook("resume", "--json", expect=0).json["budgets"]["retries"]["spent"] == 0
    assert len(project.list_calls()) == 13
    assert all(call["at"] >= rate_limit["until"] for call in project.list_calls()[3:])


def test_reply_is_accepted_when_finding_quotes_rate_limit_message(project):
    project.create_change({"add.py": ADD})
    project.write_script("""
        def review(task):
            reply = find_bugs(task)
            for finding in reply["findings"]:
                finding["failure"] = "429: You've hit your usage limit. Rate limit reached."
            return reply
    """)
    assert project.run_relook(*FIX, "--json", expect=0).json["waits"] == []
    assert len(project.list_calls()) == 4


def test_usd_budget_counts_failed_attempts(project):
    project.create_change({"sound.py": SOUND}).write_script(
        "def review(task): report_usage(cost_usd=0.6); sys.exit(1)"
    )
    project.run_relook(*FIX, "--budget", "usd=1", expect=3)
    assert project.run_relook("resume", "--json", expect=3).json["spend"]["cost_usd"] == 1.2
    assert len(project.list_calls()) == 2


def test_usd_budget_requires_price_when_provider_reports_no_cost(project):
    project.create_change({"sound.py": SOUND})
    result = project.run_relook(*FIX, "--reviewer", "copilot", "--budget", "usd=1", expect=2)
    assert "[providers.copilot] a `price`" in result.stderr


def test_run_stops_after_one_call_when_not_logged_in(project):
    project.create_change({"sound.py": SOUND}).write_script("def review(task): sys.exit(77)")
    assert "log in to alpha" in project.run_relook(*FIX, expect=3).stdout
    assert len(project.list_calls()) == 1


def test_missing_provider_stops_run_and_can_be_replaced(project):
    project.create_change({"sound.py": SOUND})
    assert "npm install" in project.run_relook(*FIX, "--reviewer", "gemini", expect=3).stdout
    project.run_relook(*FIX, expect=0)


def test_worker_environment_has_no_session_marker_or_dotenv(project):
    project.create_change({"sound.py": SOUND}, base={".gitignore": ".env\n"})
    project.write_files({".env": "FROM_DOTENV=1\n"})
    project.env |= {"CLAUDECODE": "1", "ANTHROPIC_API_KEY": "dummy-key"}
    project.write_config(each_provider="pass_api_key = false\nenv = { TOKEN = 'dummy-secret' }")
    project.write_script("""
        assert not {"CLAUDECODE", "ANTHROPIC_API_KEY", "FROM_DOTENV"} & set(os.environ)
        assert os.environ["TOKEN"] and not os.path.exists(".env")
    """)
    project.run_relook(*FIX, "--budget", "retries=0", expect=0)
    stored_files = [file for file in (project.directory / "home").rglob("*") if file.is_file()]
    assert not [file for file in stored_files if b"dummy-" in file.read_bytes()]


def test_fix_does_not_pass_when_reviewer_replies_but_never_exits(project):
    project.create_change({"sound.py": SOUND})
    project.write_config(each_provider="timeout = 8")
    project.write_script("""
        def review(task):
            print(json.dumps({"blocked": None, **find_bugs(task)}), flush=True)
            wait_for_signal("never")
    """)
    project.run_relook(*FIX, "--budget", "retries=0", expect=1)
    (call,) = project.list_calls()
    assert not is_alive(call["pid"])


def test_run_finishes_when_child_process_keeps_stdout_open(project):
    project.create_change({"sound.py": SOUND})
    project.write_script("os.system(f'sleep 200 & echo $! > {AGENT_DIRECTORY}/child')")
    project.run_relook(*FIX, expect=0)
    assert not is_alive(int((project.agent_directory / "child").read_text()))


def test_streaming_worker_is_retried_when_it_stalls(project):
    launch_numbers = itertools.count(1)

    @alter_each_launch
    def stall_first_launch(_, command):
        if next(launch_numbers) == 1:
            return replace(command, argv=["sh", "-c", "echo thinking; sleep 100"])
        return replace(command, idle_timeout_seconds=60)

    project.create_change({"sound.py": SOUND}).write_config(each_provider="stall = 0.3")
    assert "stall: " in project.run_relook(*FIX, expect=0, before=stall_first_launch).stderr
    status = project.get_status()
    assert (status["spend"]["calls"], status["budgets"]["retries"]["spent"]) == (2, 1)


def test_idle_worker_finishes_when_no_stall_timeout_is_set(project):
    project.create_change({"sound.py": SOUND}).write_script(
        "print('thinking', flush=True); time.sleep(6.5)"
    )
    project.run_relook(*FIX, "--budget", "retries=0", expect=0)


def test_usd_budget_stops_run_when_program_reports_no_cost(project):
    project.create_change({"add.py": ADD})
    result = project.run_relook(*FIX, "--budget", "usd=1", expect=3)
    assert "alpha reported no cost" in result.stdout
    assert len(project.list_calls()) == 1


def test_rate_limit_ignores_implausible_retry_after(project):
    project.create_change({"sound.py": SOUND}).write_script(
        "report_usage(retry_after=1.8e12); sys.exit(75)"
    )
    project.start_relook(*FIX)
    project.wait_for_calls(1)
    (rate_limit,) = wait_until(lambda: project.get_status()["waits"])
    assert rate_limit["until"] < project.list_calls()[0]["at"] + 3600
