"""`relook worker` and `relook cluster`, which run and inspect the hosts of a cluster."""

import json
import signal
from collections.abc import Iterator
from pathlib import Path
from threading import Event
from typing import Any

import click

from relook.application.cluster.api import DEFAULT_PORT
from relook.application.cluster.hosts import DEFAULT_SLOT_COUNT
from relook.application.cluster.status import ClusterStatus
from relook.cli.formatting import format_timestamp
from relook.cli.options import combine_decorators, config_option, json_option
from relook.cli.output import create_client, print_stdout
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.text import format_one_line

DRAIN_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def _parse_providers(
    _context: click.Context, _parameter: object, assignments: tuple[str, ...]
) -> dict[str, int] | None:
    slot_counts = {}
    for assignment in assignments:
        name, separator, count_text = assignment.partition("=")
        if separator and not count_text.isdecimal():
            raise InvalidRequestError(
                f"--provider takes NAME or NAME=SLOTS, as in claude=4, not {assignment!r}",
                code="invalid-option",
            )
        slot_counts[name] = int(count_text) if separator else DEFAULT_SLOT_COUNT
    return slot_counts or None


_host_options = combine_decorators(
    click.option(
        "--provider",
        "providers",
        multiple=True,
        metavar="NAME[=SLOTS]",
        callback=_parse_providers,
        help="Offer this provider. Repeatable. [each that is ready, with 4 slots]",
    ),
    click.option(
        "--checks", type=int, metavar="SLOTS", help="Run this many checks and commands at once."
    ),
    click.option("--name", metavar="NAME", help="A name that no other host has. [generated once]"),
    click.option(
        "--directory",
        type=click.Path(file_okay=False, path_type=Path),
        help="Keep code and attempts here. [host/ in the state directory]",
    ),
    click.option("--allow-unconfined", is_flag=True, help="Accept runs that have --unconfined."),
    click.option("--cache-gib", type=float, metavar="N", help="The directory's size limit. [20]"),
    config_option,
)


@click.command("worker")
@_host_options
def worker_command(config: Path | None, **options: Any) -> None:
    """Run the attempts of `--cluster` runs on this machine, with its own logins.

    SIGTERM or Ctrl-C drains it. A second one exits at once; its workers continue, and a restart
    adopts them.

    Example: relook worker --provider claude=4 --checks 2
    """
    create_client(config).cluster.run_worker(_drain_on_signal(), **_omit_unset_options(options))


@click.group("cluster")
def cluster_command() -> None:
    """Inspect a cluster, or start one for development.

    Example: relook cluster status
    """


@cluster_command.command("status")
@json_option
@config_option
def status_command(as_json: bool, config: Path | None) -> None:
    """Show the hosts, their slots, and the attempts that wait for one.

    Example: relook cluster status --json
    """
    status = create_client(config).cluster.get_status()
    print_stdout(json.dumps(status.to_dict()) if as_json else "\n".join(_format_status(status)))


@cluster_command.command("dev")
@click.option(
    "--port", type=click.IntRange(1, 65535), metavar="N", help=f"On loopback. [{DEFAULT_PORT}]"
)
@_host_options
def dev_command(config: Path | None, **options: Any) -> None:
    """Run a Temporal server and one host, with one slot for checks, on this machine.

    Any user of the machine can submit work to it.

    Example: relook cluster dev --provider claude=4
    """
    cluster = create_client(config).cluster
    cluster.run_development_cluster(_drain_on_signal(), **_omit_unset_options(options))


def _omit_unset_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _drain_on_signal() -> Event:
    """Return an event that the first of `DRAIN_SIGNALS` sets. The next one ends the process."""
    drain_event = Event()

    def handle_signal(_number: int, _frame: object) -> None:
        drain_event.set()
        for number in DRAIN_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    for number in DRAIN_SIGNALS:
        signal.signal(number, handle_signal)
    return drain_event


def _format_status(status: ClusterStatus) -> Iterator[str]:
    yield f"cluster  {status.address}"
    for host in status.hosts:
        condition = ", draining" if host.is_draining else ""
        condition += "" if host.is_compatible else ", incompatible"
        yield format_one_line(f"host {host.name}, relook {host.version}{condition}")
        for slots in host.slots:
            name = format_one_line(slots.provider.name) if slots.provider else "checks"
            line = f"  {name:<12} {slots.running_count} of {slots.slot_count} slots in use"
            if slots.paused_until:
                line += f", at its limit until {format_timestamp(slots.paused_until)}"
            yield line
    if not status.hosts:
        yield "No host is running; start `relook worker` on one."
    for name, attempt_count in status.backlog.items():
        yield f"backlog  {format_one_line(name)}: {attempt_count}"
