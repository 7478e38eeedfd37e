"""Prints progress to stderr and results to stdout, with control characters escaped."""

from contextlib import suppress
from pathlib import Path

import click

from relook.application.client import Client
from relook.application.messages import Message, MessageKind
from relook.workflows.core.text import escape_control_characters


def print_stderr(text: str) -> None:
    with suppress(OSError):  # A closed terminal or pipe must not stop a run.
        click.echo(escape_control_characters(text), err=True)


def print_stdout(text: str) -> None:
    click.echo(escape_control_characters(text))


def print_error(text: str) -> None:
    print_stderr(f"relook: {text}")


def print_message(message: Message) -> None:
    if message.kind == MessageKind.WARNING:
        print_error(message.text)
    else:
        print_stderr(message.text)


def create_client(config_path: Path | None = None) -> Client:
    """Return a client for the current directory, whose messages are printed."""
    return Client(config=config_path, on_message=print_message)
