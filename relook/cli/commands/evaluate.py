"""`relook eval`, which measures reviewers against known defects."""

from pathlib import Path
from typing import Any

import click

from relook.cli.options import POSITIVE_INTEGER, SEVERITY
from relook.cli.run_commands import run_mode
from relook.cli.run_options import add_role_options, mode_options


@click.command("eval")
@click.argument("sources", metavar="history|FILE...", nargs=-1, required=True)
@add_role_options("reviewer", "A reviewer to measure. Repeat it to compare.", multiple=True)
@add_role_options("verifier", "Tries to refute each finding. [another model family]")
@add_role_options("judge", "Matches findings to the labels that have no location.")
@click.option(
    "--limit",
    type=POSITIVE_INTEGER,
    metavar="N",
    help="Use the newest N fixes [20], or the files' first N cases [all].",
)
@click.option(
    "--controls",
    type=int,
    metavar="N",
    help="With `history`, add up to N cases without a known defect. [half of --limit]",
)
@click.option(
    "--case",
    "cases",
    multiple=True,
    metavar="PATTERN",
    help="Use only the files' cases whose id matches this glob. Repeatable.",
)
@click.option(
    "--repositories",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The directory with a benchmark's clones, each at OWNER/NAME.",
)
@click.option(
    "--min-severity",
    type=SEVERITY,
    default="minor",
    help="Score the findings of this severity or worse. [minor]",
)
@mode_options
def eval_command(**options: Any) -> None:
    """Measure reviewers' recall, precision, cost and time against known defects.

    `history` builds cases from this repository's bug-fix commits. A FILE has cases in relook's
    format, or the labels of AACR-Bench or of Martian's benchmark. Nothing is fetched.

    Example: relook eval history --reviewer codex --reviewer claude --budget calls=200
    """
    run_mode("eval", **options)
