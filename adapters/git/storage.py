"""Create the files of a private repository.

A new repository reads the user's objects through git alternates. A standalone copy of it has hard
links to those objects, and so survives the deletion of the user's repository.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from relook.adapters import filesystem
from relook.adapters.git.runner import Git

ALTERNATES_PATH = "objects/info/alternates"
_METADATA_PATHS = ("config", "info/attributes", "info/exclude", "packed-refs", "shallow")
# This overrides every .gitattributes: no file is converted, and content decides what is binary.
_ATTRIBUTES = b"* -text -filter -ident !eol !working-tree-encoding !diff\n"
_AUTOCRLF_CONFIG = b"[core]\nautocrlf = true\n"
_CRLF_CONFIG = b"[core]\neol = crlf\n"
_PRECOMPOSE_CONFIG = b"[core]\nprecomposeUnicode = true\n"
# Matches every line that `create_repository` writes to `config`. None makes git run a command.
CONFIG_LINE = re.compile(
    r"\[(core|extensions)\]"
    r"|(repositoryFormatVersion|objectFormat|autocrlf|eol|precomposeUnicode) = \w+"
)
_LOOSE_OBJECT_NAME = re.compile(r"[0-9a-f]{38,}")


def locate_git_paths(git: Git, *names: str) -> list[Path]:
    """Return the absolute path of each of `names` in the git directory.

    A linked worktree has some of these files in its own git directory, and shares the others.
    """
    options = (argument for name in names for argument in ("--git-path", name))
    output = git.read_text("rev-parse", "--path-format=absolute", *options)
    return [Path(line) for line in output.split("\n")]


def create_repository(
    git_dir: Path, user_git: Git | None, extra_alternates: Sequence[Path] = ()
) -> None:
    """Create a temporary repository with the user's history, refs and exclude patterns.

    It copies no object. `user_git` is None outside a repository, and `extra_alternates` lists
    further object directories to read.
    """
    files = {"config": b"", "info/attributes": _ATTRIBUTES}
    alternates = list(extra_alternates)
    if user_git:
        object_directory, shallow_file, exclude_file = locate_git_paths(
            user_git, "objects", "shallow", "info/exclude"
        )
        alternates.append(object_directory)
        files["config"] = _build_config(user_git.read_text("rev-parse", "--show-object-format"))
        files["config"] += _build_line_ending_config(user_git)
        files["config"] += _build_unicode_config(user_git)
        exclude_files = (_locate_global_excludes(user_git), exclude_file)
        files["info/exclude"] = b"\n".join(
            file.read_bytes() for file in exclude_files if file.is_file()
        )
        files |= _read_ref_files(user_git)
        if shallow_file.exists():
            files["shallow"] = shallow_file.read_bytes()
    files[ALTERNATES_PATH] = b"".join(bytes(directory) + b"\n" for directory in alternates)
    write_git_directory(git_dir, files, durably=False)


def create_standalone_copy(git_dir: Path, destination: Path) -> None:
    """Make a durable copy of `git_dir` without alternates. It is safe to repeat after a crash."""
    write_git_directory(destination, read_metadata_files(git_dir), durably=True)
    for pack_file in git_dir.glob("objects/pack/*"):
        filesystem.sync_path(pack_file)
    link_objects(git_dir / "objects", destination / "objects")
    (destination / ALTERNATES_PATH).unlink(missing_ok=True)
    for directory in (*destination.glob("objects/*/"), destination / "objects", destination):
        filesystem.sync_path(directory)


def read_metadata_files(git_dir: Path) -> dict[str, bytes]:
    """Return the non-object files of a private repository. None contains a path or a URL."""
    files = [*(git_dir / name for name in _METADATA_PATHS), *git_dir.glob("refs/remotes/**/HEAD")]
    return {str(file.relative_to(git_dir)): file.read_bytes() for file in files if file.is_file()}


def has_crlf_config(git_dir: Path) -> bool:
    """Return whether the user's config, as copied to `git_dir`, checks text files out with CRLF."""
    config = (git_dir / "config").read_bytes()
    return _AUTOCRLF_CONFIG in config or _CRLF_CONFIG in config


def has_missing_objects(git: Git, *commits: str) -> bool:
    """Return whether any tree or blob of `commits` is absent, as it can be in a partial clone."""
    object_directories = _list_object_directories(git.cwd / "objects")
    if not any(any(directory.glob("pack/*.promisor")) for directory in object_directories):
        return False
    options = ("--objects", "--no-object-names", "--missing=print", "--no-walk")
    return b"?" in git("rev-list", *options, *commits)


def write_git_directory(git_dir: Path, files: Mapping[str, bytes], *, durably: bool) -> None:
    for directory in ("objects/pack", "refs"):
        (git_dir / directory).mkdir(parents=True, exist_ok=True)
    for name, content in {"HEAD": b"ref: refs/heads/unused\n", **files}.items():
        filesystem.write_atomically(git_dir / name, content, durably=durably)


def _read_ref_files(user_git: Git) -> dict[str, bytes]:
    """Return files with the user's tags and branches, which a check may compare its tree with."""
    format_option = "--format=%(objectname) %(refname) %(symref)"
    output = user_git("for-each-ref", format_option, "refs/heads", "refs/remotes", "refs/tags")
    files, packed_lines = {}, []
    for line in output.splitlines():
        object_id, name, symref_target = line.split(b" ")
        if symref_target and name.startswith(b"refs/remotes/") and name.endswith(b"/HEAD"):
            files[os.fsdecode(name)] = b"ref: %s\n" % symref_target
        else:
            packed_lines.append(b"%s %s\n" % (object_id, name))
    return files | {"packed-refs": b"".join(packed_lines)}


def _build_config(object_format: str) -> bytes:
    if object_format == "sha1":
        return b""
    config = f"[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = {object_format}\n"
    return config.encode()


def _build_line_ending_config(user_git: Git) -> bytes:
    """Return the user's CRLF setting. It has no effect where `_ATTRIBUTES` applies."""
    options = ("--type=bool-or-str", "--get-regexp", r"^core\.(autocrlf|eol)$")
    lines = (user_git.try_read_text("config", *options) or "").lower().splitlines()
    settings = {key: value for key, _, value in (line.partition(" ") for line in lines)}
    if (autocrlf := settings.get("core.autocrlf", "false")) != "false":
        return _AUTOCRLF_CONFIG if autocrlf == "true" else b""
    return _CRLF_CONFIG if settings.get("core.eol") == "crlf" else b""


def _build_unicode_config(user_git: Git) -> bytes:
    """Return the user's setting with which git on macOS converts decomposed file names to NFC."""
    value = user_git.try_read_text("config", "--type=bool", "core.precomposeUnicode")
    return _PRECOMPOSE_CONFIG if value == "true" else b""


def _locate_global_excludes(user_git: Git) -> Path:
    config_home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    configured_path = user_git.try_read_text("config", "--path", "core.excludesFile")
    return user_git.cwd / (configured_path or Path(config_home, "git", "ignore"))


def _list_object_directories(object_directory: Path) -> list[Path]:
    """List `object_directory` and its alternates, transitively."""
    directories = [object_directory.resolve()]
    for directory in directories:  # The list grows during the iteration.
        alternates_file = directory / "info/alternates"
        if not alternates_file.exists():
            continue
        for line in alternates_file.read_bytes().splitlines():
            alternate = filesystem.join_path(directory, line).resolve()
            if alternate.is_dir() and alternate not in directories:
                directories.append(alternate)
    return directories


def _iter_object_files(object_directory: Path) -> Iterator[Path]:
    # Loose objects come first: a concurrent gc moves them into packs, which are listed afterwards.
    for file in object_directory.glob("??/*"):
        if _LOOSE_OBJECT_NAME.fullmatch(file.name):
            yield file
    for pack_index in object_directory.glob("pack/[!.]*.idx"):
        if (pack_file := pack_index.with_suffix(".pack")).exists():
            yield from (pack_file, pack_index)


@retry(retry=retry_if_exception_type(FileNotFoundError), stop=stop_after_attempt(5), reraise=True)
def link_objects(source: Path, destination: Path) -> None:
    """Hard-link or copy the objects of `source` and its alternates. Retry if a gc removes one."""
    for object_directory in _list_object_directories(source):
        for file in _iter_object_files(object_directory):
            link = destination / file.parent.name / file.name
            link.parent.mkdir(exist_ok=True)
            try:
                os.link(file, link)
            except FileExistsError:
                pass
            except OSError:  # The file is on another file system, or has another owner.
                temporary_path = Path(shutil.copyfile(file, destination / "tmp_copy"))
                filesystem.sync_path(temporary_path)
                temporary_path.replace(link)
