"""`relook demo`: a real run on a small repository, which is killed part-way and resumed."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from relook.application.client import Client
from relook.application.demo_repository import CHECK_COMMAND, create_demo_repository
from relook.application.detached_driver import RELOOK_COMMAND
from relook.application.state_directory import STATE_DIRECTORY_VARIABLE
from relook.cli.output import print_stderr
from relook.engine.errors import InvalidRequestError
from relook.engine.log import EventType

FIX_ARGUMENTS = ("fix", "--reviewer", "ruff", "--fixer", "ruff", "--check", CHECK_COMMAND)
POLL_INTERVAL_SECONDS = 0.002


@click.command("demo")
def demo_command() -> None:
    """Watch a real run survive `kill -9`. It needs no account: ruff reviews and fixes.

    Example: relook demo
    """
    directory = Path(tempfile.mkdtemp(prefix="relook-demo-")).resolve()
    state_directory = directory / "home"
    config_path = directory / "config.toml"
    config_path.touch()  # The user's own settings must not affect the demo.
    repository = create_demo_repository(directory / "shop")
    print_stderr(f"Created {repository}, whose branch `discounts` adds bugs and tests that fail.")

    def start_relook(*arguments: str) -> subprocess.Popen[bytes]:
        print_stderr(f"\n$ relook {shlex.join(arguments)}")
        environment = os.environ | {STATE_DIRECTORY_VARIABLE: str(state_directory)}
        return subprocess.Popen([*RELOOK_COMMAND, *arguments], cwd=repository, env=environment)

    fix_arguments = (*FIX_ARGUMENTS, "--config", str(config_path))
    client = Client(repository, state_directory=state_directory)
    driver = start_relook(*fix_arguments)
    while driver.poll() is None and not _has_fixer_started(client):
        time.sleep(POLL_INTERVAL_SECONDS)
    driver.kill()
    driver.wait()
    print_stderr(f"\n$ kill -9 {driver.pid}")
    start_relook("status").wait()
    exit_code = start_relook(*fix_arguments).wait()
    start_relook("report").wait()
    print_stderr(f"\nTo look around: cd {repository}; export RELOOK_HOME={state_directory}")
    sys.exit(exit_code)


def _has_fixer_started(client: Client) -> bool:
    for run in client.list_runs(all_repositories=True):
        for event in run.read_events():
            if event["event"] == EventType.ATTEMPT_LAUNCHED and event["label"].startswith("fix "):
                try:
                    return run.get_attempt_log(event["attempt"]).has_started()
                except InvalidRequestError:  # The attempt has no directory yet.
                    return False
    return False
