"""The `relook` command: its table of subcommands, and the mapping of errors to exit codes."""

import atexit
import errno
import gc
import sys
from importlib import import_module
from typing import Any, NoReturn, override

import click

from relook.cli.output import print_error
from relook.engine.errors import InfrastructureError, InvalidRequestError
from relook.engine.status import Code
lazy from relook.application.mode_registry import get_mode_group, iterate_modes
lazy from relook.cli.plugin_commands import create_plugin_command

# The module of `relook.cli.commands` that defines each command as `<name>_command`. A module is
# imported only when one of its commands is used, which keeps `status` fast.
COMMANDS = frozendict(
    {
        "review": "review",
        "fix": "fix",
        "panel": "panel",
        "loop": "loop",
        "gate": "gate",
        "ultimate": "ultimate",
        "eval": "evaluate",
        "status": "status",
        "list": "status",
        "watch": "watch",
        "logs": "logs",
        "resume": "resume",
        "drain": "stop",
        "cancel": "stop",
        "approve": "approval",
        "reject": "approval",
        "answer": "answer",
        "dismiss": "dismissals",
        "dismissals": "dismissals",
        "unpark": "dismissals",
        "amend": "amend",
        "resolve-attempt": "resolve",
        "resolve-unit": "resolve",
        "report": "results",
        "comment": "comment",
        "apply": "results",
        "diff": "results",
        "graph": "graph",
        "gc": "gc",
        "cache": "cache",
        "stats": "stats",
        "init": "init",
        "hook": "hook",
        "skills": "skills",
        "mcp": "mcp",
        "completion": "completion",
        "worker": "cluster",
        "cluster": "cluster",
        "doctor": "doctor",
        "demo": "demo",
    }
)

# These mean that the user gave an invalid path, so trying again would not help.
INVALID_PATH_ERRNOS = (errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.EEXIST, errno.ELOOP)
GC_THRESHOLD = 50_000


class LazyCommandGroup(click.Group):
    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        has_plugins = get_mode_group().list_enabled_names()
        mode_names = [mode.name for mode in iterate_modes()] if has_plugins else []
        return list(dict.fromkeys([*COMMANDS, *mode_names]))

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS and not get_mode_group().find_plugin(cmd_name):
            return None
        if sys.platform == "win32":
            raise InvalidRequestError(
                "relook runs on Linux and macOS; on Windows, install it inside WSL",
                code="unsupported-platform",
            )
        if cmd_name not in COMMANDS:
            return create_plugin_command(cmd_name)
        module = import_module(f"relook.cli.commands.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name.replace('-', '_')}_command")
        return command

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for argument in args:
            if argument != argument.encode(errors="replace").decode():
                raise InvalidRequestError(
                    f"the argument {argument} is not UTF-8", code="invalid-encoding"
                )
        return super().parse_args(ctx, args)

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would exit with 1, which means that a run has failed.
            print_error("interrupted. Nothing is lost.")
            sys.exit(Code.STOPPED)

    @override
    def main(self, *args: Any, **options: Any) -> Any:
        # Imports, file lists and reports create many long-lived objects, and few cycles.
        gc.set_threshold(GC_THRESHOLD)
        atexit.register(gc.freeze)
        try:
            return super().main(*args, **options)
        except (InvalidRequestError, InfrastructureError) as error:
            _exit_with_error(error)
        except OSError as error:
            _exit_with_error(_translate_os_error(error))


def _exit_with_error(error: InvalidRequestError | InfrastructureError) -> NoReturn:
    if isinstance(error, InvalidRequestError):
        print_error(error.format_message())
        sys.exit(Code.REFUSED)
    advice = "Nothing is lost. Fix the cause, and run the command again."
    print_error(f"{error.format_message()}\n{advice}")
    sys.exit(Code.STOPPED)


def _translate_os_error(error: OSError) -> InvalidRequestError | InfrastructureError:
    if error.errno in INVALID_PATH_ERRNOS:
        return InvalidRequestError(f"{error.filename}: {error.strerror}", code="invalid-path")
    return InfrastructureError(str(error), code="os-error")


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="relook")
def main() -> None:
    """Unattended multi-agent code reviews.

    Example: relook demo

    \b
    Exit codes: 0 passed, 1 finished without passing, 2 refused, 3 stopped and resumable.
    """
