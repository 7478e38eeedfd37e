"""`relook mcp`, which serves a coding agent on stdin and stdout."""

from pathlib import Path

import click

from relook.application.client import Client
from relook.cli.options import config_option
from relook.mcp_server import serve_stdio


@click.command("mcp")
@click.option(
    "--repository",
    type=click.Path(path_type=Path),
    default=".",
    help="The repository to serve. [the current one]",
)
@config_option
def mcp_command(repository: Path, config: Path | None) -> None:
    """Serve this repository's runs to a coding agent, as an MCP server on stdio.

    Example: relook mcp
    """
    serve_stdio(Client(Client(repository).find_repository(), config))
