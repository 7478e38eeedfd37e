"""Keeps compiled templates on disk, since compiling the page takes longer than rendering it."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import override

import jinja2
from jinja2.bccache import Bucket


class TemplateBytecodeCache(jinja2.FileSystemBytecodeCache):
    """Stores the bytecode beside that of `module_path`, which creates the Jinja environment.

    It is executed, so it must be as well protected as the installation. Jinja's default directory
    is a temporary one, to which workers may write.
    """

    def __init__(self, module_path: Path) -> None:
        # Jinja validates only the template's source, but the environment's options matter too.
        checksum = zlib.crc32(module_path.read_bytes() + jinja2.__version__.encode())
        super().__init__(str(module_path.with_name("__pycache__")), f"%s.{checksum:08x}.jinja")

    @override
    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError):  # The template is then compiled.
            super().load_bytecode(bucket)

    @override
    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # The installation may be read-only.
            super().dump_bytecode(bucket)
