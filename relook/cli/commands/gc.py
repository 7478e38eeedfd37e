"""`relook gc`, which frees the disk space that finished runs do not need."""

import click

from relook.cli.options import run_argument
from relook.cli.output import create_client, print_stdout
from relook.workflows.core.text import format_count


@click.command("gc")
@run_argument
@click.option("--dry-run", is_flag=True, help="Show what would be removed, and remove nothing.")
def gc_command(reference: str | None, dry_run: bool) -> None:
    """Free the workspaces of finished runs: RUN's, or else those of every repository.

    It also removes any transcripts that their agents have left.
    Reports and logs stay, and so do any changes that have not been applied.

    Example: relook gc --dry-run
    """
    paths_by_run = create_client().collect_garbage(reference, dry_run=dry_run)
    for paths in paths_by_run.values():
        print_stdout("\n".join(map(str, paths)))
    action = "Would free" if dry_run else "Freed"
    print_stdout(f"{action} the workspaces of {format_count(len(paths_by_run), 'run')}.")
