"""`relook logs`, which prints a run's events, or the input and output of one attempt."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import click

from relook.cli.formatting import format_event, format_timestamp, get_event_name
from relook.cli.options import run_argument
from relook.cli.output import create_client, print_stdout
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.text import format_one_line

SHORT_ID_LENGTH = 8
OMITTED_KEYS = ("at", "event", "job")


@click.command("logs")
@run_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run stops.")
@click.option("--attempt", metavar="ID", help="Show that attempt's prompt, reply and stderr.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per event.")
def logs_command(reference: str | None, follow: bool, attempt: str | None, as_json: bool) -> None:
    """Print a run's events. Those of an attempt begin with its id.

    Example: relook logs --attempt 3fa85f64
    """
    run = create_client().get_run(reference)
    if attempt is None:
        for event in run.read_events(follow=follow):
            print_stdout(json.dumps(event) if as_json else _format_log_line(event))
    elif as_json:
        raise InvalidRequestError(
            "--json prints events, so it cannot be combined with --attempt",
            code="conflicting-options",
        )
    else:
        attempt_log = run.get_attempt_log(attempt)
        _print_section("prompt", attempt_log.read_prompt())
        _print_section("reply (stdout)", attempt_log.read_stdout(follow=follow))
        _print_section("stderr", attempt_log.read_stderr())


def _format_log_line(event: Mapping[str, Any]) -> str:
    values = (str(value) for key, value in event.items() if value and key not in OMITTED_KEYS)
    text = format_event(event) or f"{get_event_name(event)} {', '.join(values)}"
    timestamp = format_timestamp(datetime.fromisoformat(event["at"]).timestamp())
    short_id = (event.get("attempt") or "")[:SHORT_ID_LENGTH]
    return f"{timestamp}  {short_id:{SHORT_ID_LENGTH}}  {format_one_line(text)}"


def _print_section(title: str, lines: Iterable[str]) -> None:
    print_stdout(f"==> {title} <==")
    for line in lines:
        print_stdout(line)
