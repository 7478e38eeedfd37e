"""What an agent may ask of relook. Only the user can widen a run's reach or waive a check."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from relook.engine.errors import InvalidRequestError
lazy from relook.application.modes import gate

_ROLE_NAMES = ("reviewer", "verifier", "fixer", "builder", "slots")
# A list of what is allowed, so that a new option is unavailable until it has been judged safe.
ALLOWED_OPTIONS = frozenset(
    {
        *("ref", "base", "dirty", "staged", "pr", "paths", "changed", "candidate", "from_run"),
        *("intent", "task", "problem", "focus", "unit", "findings"),
        *("fail_on", "min_severity", "sequential", "new", "no_cache"),
        *("author", "author_model", *_ROLE_NAMES, *(f"{name}_model" for name in _ROLE_NAMES)),
    }
)
_PATH_OPTIONS = ("intent", "paths")
_TEXT_OR_PATH_OPTIONS = ("task", "problem")
_FILE_REF_PREFIX = "file:"


def validate_options(options: Mapping[str, object], repository: Path) -> None:
    """Raise `InvalidRequestError` for an option that only the user may give."""
    if forbidden_names := options.keys() - ALLOWED_OPTIONS:
        raise InvalidRequestError(
            f"the option {min(forbidden_names)!r} is not available to an agent; ask the user to"
            f" run relook, or use only: {', '.join(sorted(ALLOWED_OPTIONS))}",
            code="reserved-for-user",
        )
    # A URL can name any project that the user's token can read.
    if "/" in str(options.get("pr")):
        raise InvalidRequestError(
            "an agent must give pr as the number of one of this repository's pull requests",
            code="reserved-for-user",
        )
    unit = options.get("unit")
    if isinstance(unit, str) and gate.has_waiting_unconfined_run(repository, unit):
        raise InvalidRequestError(
            f"the gate of {unit} started with --unconfined, so only the user can submit its repair",
            code="reserved-for-user",
        )
    for name, path in _iterate_paths(options, repository):
        # The mode rejects a NUL character, which `resolve` does not accept.
        if "\0" not in path and not (repository / path).resolve().is_relative_to(repository):
            raise InvalidRequestError(
                f"{name} names {path}, which is outside the repository {repository}",
                code="reserved-for-user",
            )


def _iterate_paths(options: Mapping[str, object], repository: Path) -> Iterator[tuple[str, str]]:
    """Yield each path in `options`, with the name of its option.

    A path need not exist: with `ref`, a panel reads it from a commit of its nearest repository.
    """
    for name, value in options.items():
        for item in map(str, value if isinstance(value, list) else [value]):
            if name == "ref" and item.startswith(_FILE_REF_PREFIX):
                yield name, item.removeprefix(_FILE_REF_PREFIX)
            elif name in _PATH_OPTIONS or (
                name in _TEXT_OR_PATH_OPTIONS and os.path.lexists(repository / item)
            ):
                yield name, item
