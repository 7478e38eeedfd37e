"""Reads and repairs the chat that Gemini CLI saves in its home directory."""

import re
from pathlib import Path

from relook.adapters.filesystem import write_atomically
from relook.adapters.providers.untrusted_json import UntrustedJson

_CHAT_PATH_PATTERN = ".gemini/tmp/*/chats/session-*.jsonl"
_FINAL_REWIND_PATTERN = re.compile(rb'^\{"\$rewindTo":.*\n(?=(?:\{"\$set":.*\n)*\Z)', re.M)


def undo_final_rewind(cli_home: Path) -> None:
    """Remove the record with which the CLI, on SIGTERM, discards the turns of its last prompt."""
    for path in cli_home.glob(_CHAT_PATH_PATTERN):
        write_atomically(path, _FINAL_REWIND_PATTERN.sub(b"", path.read_bytes()))


def list_token_counts(cli_home: Path, since: str) -> list[UntrustedJson]:
    """Return the `tokens` of each message from the ISO 8601 time `since` on, which is in UTC."""
    tokens_by_message_id = {}  # The CLI saves a message again whenever it changes.
    for path in cli_home.glob(_CHAT_PATH_PATTERN):
        with path.open("rb") as chat:
            for message in map(UntrustedJson.parse, chat):
                if message["tokens"] and message["timestamp"].text >= since:
                    tokens_by_message_id[message["id"].text] = message["tokens"]
    return list(tokens_by_message_id.values())
