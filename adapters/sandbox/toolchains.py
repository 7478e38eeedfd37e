"""Finds the directories that a command must read in order to run its compilers and interpreters."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

SYSTEM_PATHS = tuple(
    map(
        Path,
        """
        /bin /sbin /lib /lib32 /lib64 /libx32 /usr /etc /etc/resolv.conf /opt /sys /nix /gnu /snap
        /run/current-system /var/cache/fontconfig /home/linuxbrew
        /System /Library /Applications /private/var/db /private/var/select
        """.split(),
    )
)
# Within the system's directories. They are readable if relook runs as root.
SYSTEM_CREDENTIAL_PATHS = tuple(
    Path("/etc", name)
    for name in """
    shadow shadow- gshadow gshadow- ssh ssl/private pki/tls/private letsencrypt kubernetes
    krb5.keytab wireguard NetworkManager/system-connections apt/auth.conf apt/auth.conf.d docker
    environment
    """.split()
)
# Relative to the home directory. They have programs and libraries, and no credentials.
HOME_TOOLCHAIN_PATHS = tuple(
    """
    .pyenv .rustup .cargo/bin .nvm .volta .fnm .asdf .tool-versions .rbenv .sdkman/candidates
    .bun/bin .deno/bin .ghcup .opam .nix-profile .local/bin .local/lib .local/pipx .local/share/pipx
    .local/share/uv/python .local/share/uv/tools .local/share/mise .local/share/fnm .m2/repository
    .cache/node/corepack .cache/ms-playwright .cache/pypoetry/virtualenvs go/bin sdk Library/Python
    """.split()
)
_PROGRAM_DIRECTORY_NAMES = ("bin", "sbin", "shims")
# The parts of an installation prefix that programs load. The rest may be anyone's files.
_PREFIX_PART_NAMES = (
    *_PROGRAM_DIRECTORY_NAMES,
    *("lib", "lib64", "libexec", "include", "pyvenv.cfg", "conda-meta", "ssl", "versions"),
)
_ABSOLUTE_PATH = re.compile(r"""'(/[^']+)'|"(/[^"]+)"|(?<![\w.}])(/[^\s'";|&<>()]+)""")
_COMMAND_WORD = re.compile(r"[\w.+-]+")
# The variables whose values name toolchain files: search paths, prefixes and CA certificates.
_PATH_VARIABLE = re.compile(
    r".*(PATH|_HOME|ROOT|PREFIX|_DIR|_LINKS|CERT.*|_CA_.*|CAINFO)|VIRTUAL_ENV"
)


def find_absolute_paths(text: str) -> list[Path]:
    """Return what looks like an absolute path in a command line or an error message."""
    return [Path("".join(groups)) for groups in _ABSOLUTE_PATH.findall(text)]


def find_toolchain_paths(
    command_line: str, variables: Mapping[str, str], tree: Path, home: Path, *, trusts_command: bool
) -> Iterator[Path]:
    """Yield the toolchain paths outside `SYSTEM_PATHS`. Some may not exist.

    Only the user's own command and variables decide this, and never a file in `tree`. Without
    `trusts_command`, `command_line` can only select programs on the PATH of `variables`.
    """
    yield from (home / name for name in HOME_TOOLCHAIN_PATHS)
    for name, value in variables.items():
        if _PATH_VARIABLE.fullmatch(name):
            paths = (Path(entry) for entry in value.split(os.pathsep) if os.path.isabs(entry))
            for path in (path for path in paths if not path.is_relative_to(tree)):
                yield path
                yield from _iter_prefix_parts(path, home)

    search_path = os.pathsep.join(
        entry
        for entry in variables.get("PATH", "").split(os.pathsep)
        if os.path.isabs(entry) and not Path(entry).is_relative_to(tree)
    )
    words = {"python3", "node", *_COMMAND_WORD.findall(command_line)}
    programs = [shutil.which(word, path=search_path) for word in words]
    programs.append(sys.executable)
    if trusts_command:
        programs += map(str, find_absolute_paths(command_line))
    for program in map(Path, filter(None, programs)):
        is_executable = os.path.isfile(program) and os.access(program, os.X_OK)
        if is_executable and not program.is_relative_to(tree):
            yield from iter_program_paths(program, home)


def is_toolchain_directory(directory: Path) -> bool:
    """Return whether `directory` is named like a part of an installation prefix."""
    return directory.name in _PREFIX_PART_NAMES


def iter_program_paths(program: Path, home: Path) -> Iterator[Path]:
    """Yield `program` and its installation, and likewise for the file that it links to."""
    for path in (program, program.resolve()):
        yield path
        yield from _iter_prefix_parts(path.parent, home)


def _iter_prefix_parts(directory: Path, home: Path) -> Iterator[Path]:
    prefix = directory.parent
    if directory.name not in _PROGRAM_DIRECTORY_NAMES or home.is_relative_to(prefix):
        return
    yield from (prefix / name for name in _PREFIX_PART_NAMES)
    if prefix != home / ".local":  # There, `share` has applications' data and logins.
        yield prefix / "share"
    if any(os.path.exists(prefix / name) for name in ("go.env", "release", "conda-meta")):
        yield prefix  # A distribution of Go, Java or conda, which loads files from all over it.
