"""`relook cache`, which shows or empties the review cache."""

import json

import click

from relook.cli.options import json_option
from relook.cli.output import create_client, print_stdout


@click.group("cache")
def cache_command() -> None:
    """Show or empty the review cache. RELOOK_CACHE_DIR moves it.

    Example: relook cache info
    """


@cache_command.command("info")
@json_option
def cache_info_command(*, as_json: bool) -> None:
    """Print the cache's directory and size."""
    info = create_client().get_cache_info()
    if as_json:
        print_stdout(json.dumps(info._asdict(), default=str))
        return
    print_stdout(f"directory: {info.directory}")
    print_stdout(f"entries: {info.entry_count:,}")
    print_stdout(f"size: {info.size_bytes / 2**20:.1f} of {info.max_size_bytes >> 20} MiB")


@cache_command.command("clear")
def cache_clear_command() -> None:
    """Delete every entry, so that the next review reads each file again."""
    info = create_client().clear_cache()
    print_stdout(f"Cleared {info.directory}, which freed {info.size_bytes / 2**20:.1f} MiB.")
