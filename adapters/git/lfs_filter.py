"""A git filter process that converts between Git LFS pointers and the files of a local store.

Git runs it as a script, also inside the sandbox, so it imports only the standard library. Its
argument is the store: a directory in which each file is named after its SHA-256. Content that the
store lacks passes through unchanged, so an edited file is committed as it is. See "Long Running
Filter Process" in gitattributes(5) for the protocol.
"""

import hashlib
import io
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

MAX_POINTER_BYTES = 200
POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize ([1-9]\d*)\n"
)
_POINTER_FORMAT = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"
_HEADER_BYTES = 4
_MAX_PACKET_BYTES = 65516
_MAX_BUFFER_BYTES = 16 << 20


def serve_requests(store: Path, requests: IO[bytes], responses: IO[bytes]) -> None:
    """Answer git's handshake, then its clean and smudge requests until `requests` is closed."""
    for reply in (
        (b"git-filter-server\n", b"version=2\n"),
        (b"capability=clean\n", b"capability=smudge\n"),
    ):
        list(_read_packets(requests))
        _write_packets(responses, reply)
    while headers := list(_read_packets(requests)):
        convert = _open_content if b"command=smudge\n" in headers else _open_pointer
        with tempfile.SpooledTemporaryFile(_MAX_BUFFER_BYTES) as original:
            original.writelines(_read_packets(requests))
            original.seek(0)
            with convert(store, original) or original as result:
                result.seek(0)
                _write_packets(responses, [b"status=success\n"])
                _write_packets(responses, _iter_chunks(result))
                _write_packets(responses, [])  # The status is unchanged.


def _open_content(store: Path, pointer: IO[bytes]) -> IO[bytes] | None:
    match = POINTER.fullmatch(pointer.read(MAX_POINTER_BYTES))
    if match and (path := store / match[1].decode()).is_file():
        return path.open("rb")
    return None


def _open_pointer(store: Path, content: IO[bytes]) -> IO[bytes] | None:
    digest = hashlib.sha256()
    for chunk in _iter_chunks(content):
        digest.update(chunk)
    if not (store / digest.hexdigest()).is_file():
        return None
    return io.BytesIO(_POINTER_FORMAT % (digest.hexdigest().encode(), content.tell()))


def _iter_chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_MAX_PACKET_BYTES), b"")


def _read_packets(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield each packet up to the next flush packet, or the end of `stream`."""
    while size_bytes := int(stream.read(_HEADER_BYTES) or b"0", 16):
        yield stream.read(size_bytes - _HEADER_BYTES)


def _write_packets(stream: IO[bytes], packets: Iterable[bytes]) -> None:
    """Write `packets`, followed by a flush packet."""
    for packet in packets:
        stream.write(b"%04x%s" % (len(packet) + _HEADER_BYTES, packet))
    stream.write(b"0000")
    stream.flush()


if __name__ == "__main__":
    serve_requests(Path(sys.argv[1]), sys.stdin.buffer, sys.stdout.buffer)
