"""Copy installed dependencies, and rewrite the paths in the copy that refer to the original."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

# The files in site-packages that can contain an absolute path.
_SITE_FILE_PATTERNS = ("*.pth", "*.egg-link", "_*.py", "*.dist-info/direct_url.json")
_PYTHON_SHEBANG = re.compile(r"#!(/.*/bin/(?:python|pypy)[\w.]*)(.*)")
_MAX_SHEBANG_LENGTH = 127
_BINARY_SCAN_BYTES = 1024


def compile_path_pattern(*paths: str) -> re.Pattern[str]:
    """Return a pattern that matches any of `paths` as a whole path, or as its leading components.

    For example, `/app` matches in `/app/x`, but not in `/apple` or `a/app`.
    """
    alternatives = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    return re.compile(rf"(?<![\w.~*)}}-])(?:{alternatives})(?![\w.+@~-])")


def replace_paths(text: str, replacements: Mapping[str, str]) -> str:
    """Replace each path in `text` that is a key of `replacements` with its value."""
    return compile_path_pattern(*replacements).sub(lambda match: replacements[match[0]], text)


def copy_directory(
    path: str,
    root: Path,
    tree: Path,
    destination: Path,
    copy_file: Callable[[str, str], object] = shutil.copy2,
) -> None:
    """Copy `root / path` to `destination`, relocated for its final location `tree / path`."""
    source = (root / path).resolve()  # It may be a symlink to a directory outside `root`.
    shutil.copytree(
        source, destination, symlinks=True, ignore=_list_cache_names, copy_function=copy_file
    )
    relocate_directory(destination, source, {source: tree / path, root: tree})


def relocate_directory(copy: Path, source: Path, replacements: Mapping[Path, Path]) -> None:
    """Apply the path `replacements` to the symlinks and scripts in `copy`, a copy of `source`."""
    for directory, directory_names, file_names in os.walk(copy):
        for name in directory_names + file_names:
            if os.path.islink(link := os.path.join(directory, name)):
                original_link = source / os.path.relpath(link, copy)
                _relocate_symlink(Path(link), original_link, source, replacements)
    path_replacements = {str(old): str(new) for old, new in replacements.items()}
    url_replacements = {quote(bytes(old)): quote(bytes(new)) for old, new in replacements.items()}
    for file in _iter_files_with_paths(copy):
        if file.is_file() and not file.is_symlink():
            _relocate_file(file, url_replacements if file.suffix == ".json" else path_replacements)


def _list_cache_names(directory: str, _child_names: list[str]) -> list[str]:
    """List the children not to copy, where bundlers and test runners cache the original's code."""
    return [".cache", ".vite"] if os.path.basename(directory) == "node_modules" else []


def _iter_files_with_paths(directory: Path) -> Iterator[Path]:
    yield from directory.glob("bin/*")
    yield from directory.glob(".bin/*")
    for pattern in _SITE_FILE_PATTERNS:
        yield from directory.glob(f"lib/*/site-packages/{pattern}")


def _relocate_symlink(
    link: Path, original_link: Path, source: Path, replacements: Mapping[Path, Path]
) -> None:
    """Point `link` at the target of `original_link`, or at the replacement for that target."""
    link_text = os.readlink(link)
    direct_target = Path(os.path.normpath(original_link.parent / link_text))
    if not os.path.isabs(link_text) and direct_target.is_relative_to(source):
        return  # It resolves within the copy.
    target = Path(os.path.realpath(original_link))
    if link.parent.name == "bin" and link.name.startswith(("python", "pypy")):
        target = direct_target  # The interpreter is not copied, even if it is in the checkout.
    elif old_prefix := next(filter(target.is_relative_to, replacements), None):
        target = replacements[old_prefix] / target.relative_to(old_prefix)
    link.unlink()
    link.symlink_to(target)


def _relocate_file(file: Path, replacements: Mapping[str, str]) -> None:
    """Apply `replacements` to the content of `file`, unless it is binary."""
    with file.open("rb") as stream:
        if b"\0" in (header := stream.read(_BINARY_SCAN_BYTES)):
            return
        text = os.fsdecode(header + stream.read())
    if (new_text := replace_paths(text, replacements)) != text:
        mode = file.stat().st_mode
        file.parent.chmod(file.parent.stat().st_mode | 0o200)
        file.unlink()  # It may be a hard link to the original.
        file.write_bytes(os.fsencode(_fix_shebang(new_text)))
        file.chmod(mode | 0o200)


def _fix_shebang(script: str) -> str:
    """Replace a shebang that the kernel rejects, for a space or its length, as pip does."""
    match = _PYTHON_SHEBANG.match(script)
    if not match:
        return script
    shebang, interpreter, options = match[0], match[1], match[2]
    if " " not in interpreter and len(shebang) <= _MAX_SHEBANG_LENGTH:
        return script
    # To the shell this is an `exec` command, and to Python it is a string literal.
    preamble = f"'''exec' {shlex.quote(interpreter)}{options} \"$0\" \"$@\"\n' '''"
    return f"#!/bin/sh\n{preamble}{script[match.end() :]}"
