"""`relook comment`, which posts a report on a pull request."""

import dataclasses
import json
from pathlib import Path

import click

from relook.cli.options import config_option, json_option, run_argument
from relook.cli.output import create_client, print_stdout


@click.command("comment")
@run_argument
@click.option("--pr", required=True, metavar="N|URL", help="The pull request to comment on.")
@config_option
@json_option
def comment_command(reference: str | None, pr: str, config: Path | None, as_json: bool) -> None:
    """Post a run's findings on a pull request, or update those that are posted.

    RUN can also be a file that `relook report --format json` wrote. The exit code is 0 once the
    comments are up to date, whatever the run's outcome.

    Example: relook comment --pr 42
    """
    client = create_client(config)
    if reference and (reference.endswith(".json") or Path(reference).is_file()):
        result = client.post_report_file(reference, pr=pr)
    else:
        result = client.get_run(reference).post_comments(pr)
    print_stdout(json.dumps(dataclasses.asdict(result)) if as_json else result.describe_changes())
