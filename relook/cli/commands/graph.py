"""`relook graph`, which prints a mode's graph."""

import click

from relook.application.mode_registry import list_mode_names
from relook.cli.output import create_client, print_stdout


@click.command("graph")
@click.argument("mode", type=click.Choice(list_mode_names(), case_sensitive=False))
def graph_command(mode: str) -> None:
    """Print a mode's states, edges and budgets as a Mermaid diagram.

    Example: relook graph fix
    """
    print_stdout(create_client().render_diagram(mode))
