"""`relook completion`, which prints a shell's completion script."""

import click
from click.shell_completion import get_completion_class

from relook.cli.output import print_stdout


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion_command(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options, modes and run ids.

    Example: eval "$(relook completion bash)"
    """
    completion_type = get_completion_class(shell)
    assert completion_type
    completion = completion_type(context.find_root().command, {}, "relook", "_RELOOK_COMPLETE")
    print_stdout(completion.source())
