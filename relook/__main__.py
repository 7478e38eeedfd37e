"""Runs the command line as `python -m relook`."""

import sys

lazy from relook.cli.main import main


def run_command() -> None:
    if not sys.flags.safe_path:
        del sys.path[0]  # `-m` adds the working directory, whose files could shadow any module.
    main()


run_command()
