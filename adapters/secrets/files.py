"""Replaces the secrets in a file's content with numbered markers, and restores them."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate

from relook.adapters.secrets import private_keys
from relook.adapters.secrets.scanner import find_secrets
from relook.adapters.secrets.spans import MARKER, replace_spans

_BATCH_BYTES = 4 << 20  # Each call of the scanner has a fixed cost of about 10 ms.
_ENCODING_SAMPLE_BYTES = 8000
_NUMBERED_MARKER = re.compile(MARKER + rb"_\d+_")
_PRINTABLE_RUN = re.compile(rb"[\t -~]{12,}")
_WIDE_PRINTABLE_RUN = re.compile(rb"(?:[\t -~]\x00){12,}")
# A DER private key or PKCS #12 archive, a Java key store, or a PuTTY key.
_KEY_FILE_MAGIC = re.compile(
    rb"\x30(?:\x82..|\x81.|[\x2e-\x7f])\x02\x01[\x00\x01\x03][\x02\x04\x30]"
    rb"|\xfe\xed\xfe\xed|PuTTY-User-Key-File-",
    re.DOTALL,
)


class FileContent:
    """The content of a file. `text` is its UTF-8 form, or the strings in it if it is binary."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._encoding = _detect_wide_encoding(content)
        self.text = content
        self.is_binary = False
        if self._encoding:
            self.text = content.decode(self._encoding).encode()
        elif b"\0" in content[:_ENCODING_SAMPLE_BYTES]:
            self.is_binary = True
            wide_runs = [run[::2] for run in _WIDE_PRINTABLE_RUN.findall(content + b"\0")]
            self.text = b"\n".join([*_PRINTABLE_RUN.findall(content), *wide_runs])

    @property
    def is_key_file(self) -> bool:
        """Whether the file is a private key as a whole, and not code that contains one."""
        start = self.text[:_ENCODING_SAMPLE_BYTES].removeprefix(codecs.BOM_UTF8).lstrip()
        return bool(_KEY_FILE_MAGIC.match(self._content) or private_keys.HEADER.match(start))

    def encode_text(self, text: bytes) -> bytes:
        """Convert the UTF-8 `text` to the encoding of this file."""
        return text.decode(errors="replace").encode(self._encoding) if self._encoding else text


class FileSecrets:
    """The secrets in one file. Each has a marker that is numbered by its first occurrence."""

    def __init__(self, file: FileContent) -> None:
        self.file = file
        self._spans = find_secrets(file.text, honors_allow_comments=True)
        secrets = dict.fromkeys(file.text[start:end] for start, end in self._spans)
        self.markers_by_secret = {
            secret: b"%s_%d_" % (MARKER, number) for number, secret in enumerate(secrets, 1)
        }

    def redact_text(self, exempt_secrets: Collection[bytes] = ()) -> bytes:
        """Return the file's text with a marker for each secret except `exempt_secrets`."""
        return replace_spans(
            self.file.text,
            self._spans,
            lambda secret: secret if secret in exempt_secrets else self.markers_by_secret[secret],
        )


def select_files_with_secrets[KeyT](contents: Iterable[tuple[KeyT, bytes]]) -> Iterator[KeyT]:
    """Yield the key of each of `contents` that may have a secret, scanning many files at a time."""
    batch: list[tuple[KeyT, bytes]] = []
    size_bytes = 0
    for key, content in contents:
        if (file := FileContent(content)).is_key_file:
            yield key
            continue
        batch.append((key, file.text))
        size_bytes += len(file.text)
        if size_bytes >= _BATCH_BYTES:
            yield from _scan_batch(batch)
            batch, size_bytes = [], 0
    yield from _scan_batch(batch)


def restore_secrets(original: bytes, redacted: bytes, edited: bytes) -> tuple[bytes, bytes]:
    """Return `redacted` and its `edited` version, with the secrets of `original` for the markers.

    `original` may have changed since it was redacted, which can renumber its markers. So a marker
    is restored only if a line that has it is the same in both.
    """
    redacted_file = FileContent(redacted)
    if MARKER not in redacted_file.text or redacted_file.is_binary:
        return redacted, edited
    secrets = FileSecrets(FileContent(original))
    markers = set(_NUMBERED_MARKER.findall(redacted_file.text))
    secrets_by_marker = {marker: secret for secret, marker in secrets.markers_by_secret.items()}
    exempt_secrets = {secrets_by_marker[marker] for marker in secrets_by_marker.keys() - markers}
    current_lines = set(secrets.redact_text(exempt_secrets).splitlines())
    common_lines = current_lines.intersection(redacted_file.text.splitlines())
    confirmed_markers = set(_NUMBERED_MARKER.findall(b"\n".join(common_lines)))

    def get_secret(match: re.Match[bytes]) -> bytes:
        marker = match[0]
        return secrets_by_marker.get(marker, marker) if marker in confirmed_markers else marker

    def restore_file(content: bytes) -> bytes:
        file = FileContent(content)
        if file.is_binary:
            return content
        return file.encode_text(_NUMBERED_MARKER.sub(get_secret, file.text))

    return restore_file(redacted), restore_file(edited)


def count_markers(content: bytes) -> int:
    return FileContent(content).text.count(MARKER)


def _scan_batch[KeyT](batch: list[tuple[KeyT, bytes]]) -> list[KeyT]:
    end_offsets = list(accumulate(len(text) + 1 for _, text in batch))
    spans = find_secrets(b"\n".join(text for _, text in batch), honors_allow_comments=True)
    indexes = sorted({bisect_right(end_offsets, span.start) for span in spans})
    return [batch[index][0] for index in indexes]


def _detect_wide_encoding(content: bytes) -> str | None:
    """Return the UTF-16 or UTF-32 codec of `content`, which preserves any byte order mark."""
    sample = content[:_ENCODING_SAMPLE_BYTES]
    if b"\0" not in sample and not sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        start = sample.decode(encoding, errors="replace")
        printable_count = len(re.findall(r"[\t\r\n -~]", start))
        if start.startswith("\ufeff") or printable_count * 2 > len(start):
            try:
                content.decode(encoding)
            except UnicodeDecodeError:
                continue
            return encoding
    return None
