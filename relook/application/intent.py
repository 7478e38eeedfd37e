"""Reads the file that `--intent` names."""

from pathlib import Path

from relook.engine.errors import InvalidRequestError
from relook.workflows.core.input_files import read_text
lazy from relook.adapters.secrets.output import OutputRedactor


def read_intent(path: Path | None) -> str | None:
    """Return the requirements in the file at `path` with secrets redacted, or None for no path."""
    if path is None:
        return None
    if not (requirements := read_text(path).strip()):
        raise InvalidRequestError(
            f"{path} is empty; write the requirements in it", code="empty-input"
        )
    return OutputRedactor().redact_text(requirements)
