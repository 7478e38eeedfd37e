"""Selects the environment variables whose values must not appear in output."""

import fnmatch
import os
import re
from collections.abc import Collection, Iterator, Mapping
from urllib.parse import unquote

_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIALS?|APIKEY|COOKIE)(?:_|$)"
    r"|(?:^|_)(?:KEY|PASS|PAT|AUTH|DSN)(?:_?\d*$|_BASE)|._PWD$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
# Shorter values, such as `1`, `true` and `test`, occur in any output.
MIN_VALUE_LENGTH = 6


def is_secret_name(name: str) -> bool:
    """Return whether a variable called `name` conventionally holds a secret."""
    return bool(_SECRET_NAME.search(name))


def list_secret_values(variables: Mapping[str, str], passed_names: Collection[str]) -> list[str]:
    """List the values of `variables` that have a secret's name or match one of `passed_names`.

    `passed_names` may have shell-style wildcards. The password of any URL is listed too.
    """
    values = set(_iter_secret_values(variables, passed_names))
    return sorted(value for value in values if len(value) >= MIN_VALUE_LENGTH)


def _iter_secret_values(
    variables: Mapping[str, str], passed_names: Collection[str]
) -> Iterator[str]:
    for name, value in variables.items():
        for password in _URL_PASSWORD.findall(value):
            yield from (password, unquote(password))
        is_passed = any(fnmatch.fnmatchcase(name, pattern) for pattern in passed_names)
        if (is_passed or _SECRET_NAME.search(name)) and not _is_path_list(value):
            yield from map(str.strip, value.splitlines())


def _is_path_list(value: str) -> bool:
    """A path is no credential, and redacting one would make every traceback unreadable."""
    return any(os.path.isabs(path) and os.path.exists(path) for path in value.split(os.pathsep))
