"""Checks that an optional part of relook is installed, before its libraries are imported."""

import shlex
import sys
from importlib.util import find_spec

from relook.engine.errors import InvalidRequestError


def require_extra(extra_name: str, *module_names: str) -> None:
    """Raise `InvalidRequestError` unless each of `module_names` is installed."""
    if not all(map(_is_installed, module_names)):
        requirement = shlex.quote(f"relook[{extra_name}]")
        raise InvalidRequestError(
            f"this needs the extra {extra_name!r}; install it with"
            f" `{shlex.quote(sys.executable)} -m pip install {requirement}`,"
            f" or `pipx runpip relook install {requirement}`",
            code="missing-extra",
        )


def _is_installed(module_name: str) -> bool:
    try:
        return find_spec(module_name) is not None
    except ModuleNotFoundError:  # Its parent package is missing.
        return False
