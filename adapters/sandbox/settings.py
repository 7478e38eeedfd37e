"""The `[sandbox]` table of the user's config. Each setting widens the sandbox."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, StrictBool

from relook.engine.values import Text, Value


def _expand_path(text: str) -> str:
    path = os.path.expanduser(text)
    if not os.path.isabs(path):
        raise ValueError(f"{text!r} must be an absolute path, or start with ~/")
    return path


_AbsolutePath = Annotated[Text, AfterValidator(_expand_path)]


class SandboxSettings(Value):
    network: StrictBool = False
    pass_env: tuple[Text, ...] = ()  # Names of variables, which may have shell-style wildcards.
    read: tuple[_AbsolutePath, ...] = ()
    write: tuple[_AbsolutePath, ...] = ()
    backend: Literal["bubblewrap", "landlock", "sandbox-exec"] | None = None  # None: the first.

    @property
    def granted_paths(self) -> list[Path]:
        return [Path(path) for path in (*self.read, *self.write)]
