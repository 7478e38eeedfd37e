"""Build the process command that runs a check."""

from relook.adapters.environments.build_caches import build_cache_preamble
from relook.adapters.environments.environment import CandidateEnvironment
from relook.adapters.git.runner import get_clean_environment
from relook.engine.ports import Command


def build_check_command(
    command_line: str, environment: CandidateEnvironment, timeout_seconds: float
) -> Command:
    """Return a command that runs `command_line` in `environment.tree`, with stderr on stdout."""
    preamble = f"{build_cache_preamble(environment.tree)}exec 2>&1"
    argv = ["/bin/sh", "-c", f"{preamble}\n{environment.relocate_command(command_line)}"]
    variables = environment.build_variables(get_clean_environment())
    return Command(argv, environment.tree, variables, timeout_seconds, sync_on_exit=True)
