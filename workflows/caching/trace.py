"""What a call read besides its prompt, and what it cost."""

import posixpath
from collections.abc import Iterable
from typing import Self

from relook.adapters.executors.messages import AgentResponse
from relook.engine.values import Value
from relook.workflows.caching.searches import iter_search_patterns
from relook.workflows.findings.shell_commands import is_read_only_command, list_command_steps


class Cost(Value):
    """The cost of a call, or a share of it. `token_count` and `usd` are None if unreported."""

    prompt_bytes: int = 0
    token_count: int | None = None
    usd: float | None = None

    def compute_share(self, share_count: int) -> Cost:
        """Return one of `share_count` equal parts."""
        return Cost(
            prompt_bytes=self.prompt_bytes // share_count,
            token_count=self.token_count and self.token_count // share_count,
            usd=self.usd and self.usd / share_count,
        )


def sum_costs(costs: Iterable[Cost]) -> Cost:
    """Add up what each of `costs` reports. A figure that none of them reports stays None."""
    costs = list(costs)
    token_counts = [cost.token_count for cost in costs if cost.token_count is not None]
    amounts = [cost.usd for cost in costs if cost.usd is not None]
    return Cost(
        prompt_bytes=sum(cost.prompt_bytes for cost in costs),
        token_count=sum(token_counts) if token_counts else None,
        usd=sum(amounts) if amounts else None,
    )


class CallTrace(Value):
    """The accesses of one call that its provider reported."""

    # False if the worker may have read files that are not listed here.
    is_complete: bool = False
    # May include paths that do not exist, directories and globs: any argument of a command.
    opened_paths: tuple[str, ...] = ()
    declared_paths: tuple[str, ...] = ()  # What a program says that its whole reply depends on.
    search_patterns: tuple[str, ...] = ()
    cost: Cost = Cost()

    @classmethod
    def from_response(cls, response: AgentResponse, prompt: str, *, is_retry: bool) -> Self:
        """`is_retry` means that the result may include the work of an earlier attempt."""
        commands = [executed.command for executed in response.commands or ()]
        is_reported = response.commands is not None or response.dependencies is not None
        usage = response.usage
        return cls(
            is_complete=is_reported and not is_retry and all(map(is_read_only_command, commands)),
            opened_paths=_normalize_paths([*response.files_read, *_list_operands(commands)]),
            declared_paths=_normalize_paths(response.dependencies or ()),
            search_patterns=(
                *response.search_patterns,
                *(pattern for command in commands for pattern in iter_search_patterns(command)),
            ),
            cost=Cost(
                prompt_bytes=len(prompt.encode(errors="replace")),
                token_count=None if usage.input_tokens is None else usage.tokens,
                usd=usage.cost_usd,
            ),
        )


def _list_operands(commands: Iterable[str]) -> list[str]:
    """Return the arguments that may be paths, each also relative to an earlier `cd`."""
    operands = []
    for command in commands:
        directory = ""
        for program, *arguments in list_command_steps(command):
            if program == "cd":
                directory = posixpath.join(directory, *arguments[-1:])
            elif program not in ("ls", "tree"):  # These read no file's content.
                paths = (
                    argument.rpartition(":")[2] for argument in arguments
                )  # As in `HEAD:a.py`.
                operands += [posixpath.join(directory, path) for path in paths]
                operands += [
                    posixpath.join(directory, item.partition("::")[0]) for item in arguments
                ]
    return operands


def _normalize_paths(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({posixpath.normpath(path) for path in paths if path.isprintable()}))
