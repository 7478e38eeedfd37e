"""`relook panel`, the command of review-panel."""

from pathlib import Path
from typing import Any

import click

from relook.cli.options import FILE, POSITIVE_INTEGER, TEXT_OR_FILE
from relook.cli.run_commands import run_mode
from relook.cli.run_options import mode_options, no_cache_option
from relook.workflows.findings.model import Severity


def _split_names(
    _context: click.Context, _parameter: object, text: str | None
) -> tuple[str, ...] | None:
    return None if text is None else tuple(name.strip() for name in text.split(","))


@click.command("panel")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(path_type=Path))
@click.option(
    "--problem",
    type=TEXT_OR_FILE,
    metavar="TEXT|FILE",
    help="What to look for. [correctness defects]",
)
@click.option("--job", type=FILE, metavar="FILE", help="A job.json, instead of PATH and --problem.")
@click.option("--adapter", type=FILE, metavar="FILE", help="An adapter.json, instead of --slots.")
@click.option(
    "--slots", metavar="P,P", callback=_split_names, help="Two providers. [the best installed]"
)
@click.option(
    "--slots-model", metavar="M,M", callback=_split_names, help="The models of the two slots."
)
@click.option("--ref", metavar="REF", help="Read this commit. [the working copy]")
@click.option("--changed", metavar="BASE", help="Review only the files that differ from BASE.")
@click.option("--no-coverage", is_flag=True, help="Do not look for gaps in the tests.")
@click.option(
    "--fail-on",
    type=click.Choice(Severity, case_sensitive=False),
    help="Exit 1 on an established or unresolved finding of this severity or worse.",
)
@click.option(
    "--baseline",
    type=TEXT_OR_FILE,
    metavar="RUN|FILE|last",
    help="Known findings, which --fail-on skips. `last` is the previous panel.",
)
@click.option("--capacity", type=POSITIVE_INTEGER, metavar="N", help="Concurrent workers per slot.")
@click.option(
    "--reproductions",
    type=POSITIVE_INTEGER,
    metavar="N",
    help="Concurrent reproductions. [1, unless a sandbox isolates their networks]",
)
@click.option("--max-hours", type=float, metavar="H", help="The same as --budget hours=H.")
@click.option("--go", is_flag=True, help="Launch the workers. Without it, only preview.")
@no_cache_option
@mode_options
def panel_command(*, go: bool, dry_run: bool, **options: Any) -> None:
    """Have two slots read files independently, and each verify what the other finds.

    It never edits your files. Repeat the command to resume the run.

    Example: relook panel src/ --problem "Can a refund be paid twice?" --go
    """
    save_plan = bool(options["rundir"]) and not (go or dry_run)
    run_mode("panel", dry_run=dry_run or not go, save_plan=save_plan, **options)
