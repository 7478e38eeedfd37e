"""`relook skills install`, which lets a user's own coding agent start each mode."""

import sys

import click

from relook.application.skills import LOCATIONS_BY_AGENT
from relook.cli.output import create_client, print_stderr, print_stdout
from relook.engine.status import Code


@click.group("skills")
def skills_command() -> None:
    """Manage the skills with which Claude Code, Codex and Copilot start relook.

    Example: relook skills install
    """


@skills_command.command("install")
@click.option(
    "--agent",
    "agents",
    multiple=True,
    type=click.Choice(LOCATIONS_BY_AGENT, case_sensitive=False),
    help="Install only for this agent. Repeatable.",
)
@click.option(
    "--project", is_flag=True, help="Install in this repository, not your home directory."
)
@click.option("--force", is_flag=True, help="Replace other skills of these names, with a backup.")
def install_command(agents: tuple[str, ...], project: bool, force: bool) -> None:
    """Write one skill for each mode, such as review-panel.

    Exits with 1 if it kept another skill of the same name.

    Example: relook skills install --agent claude
    """
    conflicting_paths = []
    for installation in create_client().install_skills(
        agents or None, project=project, force=force
    ):
        names = ", ".join(installation.installed_names) or "nothing written"
        print_stdout(f"{installation.agent}: {installation.directory}\n  {names}")
        conflicting_paths += [
            installation.directory / name for name in installation.conflicting_names
        ]
    for path in conflicting_paths:
        print_stderr(f"Kept {path}, which is not relook's; --force replaces it.")
    sys.exit(Code.FAILED if conflicting_paths else Code.PASSED)
