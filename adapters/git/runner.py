"""Run git. No other module starts a git process.

`relook status` imports this module, so it must import no third-party library.
"""

import fcntl
import os
import signal
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from relook.adapters.process.supervisor import is_disk_full
from relook.engine.errors import InfrastructureError, InvalidRequestError

FATAL_EXIT_CODE = 128
_MAX_DETAIL_LENGTH = 2000
_TERMINATION_GRACE_SECONDS = 2

# These select a repository. When a git hook starts relook, several of them are inherited.
_REPOSITORY_VARIABLE_NAMES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
_COMMON_VARIABLES = frozendict(
    GIT_LITERAL_PATHSPECS="1",
    GIT_NO_REPLACE_OBJECTS="1",
    GIT_OPTIONAL_LOCKS="0",
    GIT_TERMINAL_PROMPT="0",
    LC_ALL="C",
)
_COMMON_CONFIG = (
    "core.filesRefLockTimeout=5000",
    "core.fsmonitor=",
    "core.fsync=objects,reference,index",
    "core.hooksPath=/dev/null",
    "core.quotePath=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
_PRIVATE_VARIABLES = frozendict(
    GIT_ATTR_NOSYSTEM="1",
    GIT_CONFIG_GLOBAL=os.devnull,
    GIT_CONFIG_NOSYSTEM="1",
    # Otherwise glibc resizes the heap for each object's zlib state, which triples import time.
    MALLOC_TOP_PAD_=str(4 << 20),
)
_PRIVATE_CONFIG = ("core.attributesFile=/dev/null", "core.excludesFile=/dev/null")


class GitError(InfrastructureError):
    """A git command failed. `detail` is the end of its error output."""

    def __init__(self, subcommand: str | bytes, exit_code: int, output: bytes) -> None:
        self.exit_code = exit_code
        self.detail = output.decode(errors="replace").strip()[-_MAX_DETAIL_LENGTH:]
        reason = self.detail or f"exit {exit_code}"
        super().__init__(f"git {os.fsdecode(subcommand)} failed: {reason}", code="git-failed")


class Git:
    """An immutable runner of git commands, bound to one directory, environment and config."""

    def __init__(
        self,
        cwd: Path,
        environment: Mapping[str, str],
        config: Sequence[str] = (),
        lock_path: Path | None = None,
    ) -> None:
        self.cwd = cwd
        self._environment = environment
        self._config = config
        self._lock_path = lock_path

    @classmethod
    def from_checkout(cls, cwd: Path) -> Git:
        """Return a runner for the user's repository.

        It reads the user's git config, for `safe.directory`, filters and exclude patterns.
        """
        inherited = _get_environment_without_git(keep_prefixes=("GIT_EXEC_PATH", "GIT_CONFIG_"))
        return cls(cwd, inherited | _COMMON_VARIABLES, _COMMON_CONFIG)

    @classmethod
    def from_private_repository(cls, git_dir: Path, lock_path: Path) -> Git:
        """Return a runner for a repository that relook owns. It ignores the user's git config.

        Each git process holds a shared lock on `lock_path` until it exits, even if its parent dies.
        """
        inherited = _get_environment_without_git(keep_prefixes=("GIT_EXEC_PATH",))
        environment = inherited | _COMMON_VARIABLES | _PRIVATE_VARIABLES | {"GIT_DIR": str(git_dir)}
        return cls(git_dir, environment, _COMMON_CONFIG + _PRIVATE_CONFIG, lock_path)

    def add_config(self, *config: str, **variables: str | Path) -> Git:
        """Return a copy with more `key=value` options in `config`, and environment `variables`."""
        overrides = {name: str(value) for name, value in variables.items()}
        environment = {**self._environment, **overrides}
        return Git(self.cwd, environment, (*self._config, *config), self._lock_path)

    def bind_work_tree(self, directory: Path) -> Git:
        """Return a copy that runs in `directory`, and uses it as `GIT_WORK_TREE`."""
        environment = {**self._environment, "GIT_WORK_TREE": str(directory)}
        return Git(directory, environment, self._config, self._lock_path)

    def __call__(
        self, *arguments: str | bytes, stdin: bytes = b"", timeout_seconds: float | None = None
    ) -> bytes:
        """Run git with `arguments` and return its stdout.

        Raises `GitError` for a nonzero exit code, and `subprocess.TimeoutExpired` on a timeout.
        """
        with self._start_process(arguments, subprocess.PIPE) as process:
            stdout, stderr = process.communicate(stdin, timeout_seconds)
        if process.returncode:
            output = (stderr or stdout).strip()
            if is_disk_full(str(self.cwd)):  # Git's own message does not always mention it.
                output += b" (the disk is full)"
            elif b"unable to write" in output:  # Git may have freed the space again.
                output += b" (check the free disk space)"
            raise GitError(arguments[0], process.returncode, output)
        return stdout

    def read_text(self, *arguments: str | bytes, stdin: bytes = b"") -> str:
        """Run git and return its decoded stdout, without the final newline."""
        return os.fsdecode(self(*arguments, stdin=stdin)).removesuffix("\n")

    def read_records(self, *arguments: str | bytes) -> list[bytes]:
        """Run git and return its NUL-terminated records. `arguments` must include `-z`."""
        return self(*arguments).split(b"\0")[:-1]

    def try_read_text(self, *arguments: str | bytes, stdin: bytes = b"") -> str | None:
        """Like `read_text`, but return None for exit code 1, git's "false" or "not found"."""
        try:
            return self.read_text(*arguments, stdin=stdin)
        except GitError as error:
            if error.exit_code != 1:
                raise
            return None

    @contextmanager
    def open_stream(self, *arguments: str, stdin: IO[bytes]) -> Iterator[IO[bytes]]:
        """Start git and yield its stdout. Raises `GitError` on exit if the command failed."""
        with self._start_process(arguments, stdin) as process:
            assert process.stdout
            yield process.stdout
            _, stderr = process.communicate()
        if process.returncode:
            raise GitError(arguments[0], process.returncode, stderr)

    @contextmanager
    def _start_process(
        self, arguments: Sequence[str | bytes], stdin: int | IO[bytes]
    ) -> Iterator[subprocess.Popen[bytes]]:
        config_arguments = [argument for option in self._config for argument in ("-c", option)]
        with ExitStack() as stack:
            inherited_descriptors = []
            if self._lock_path:
                lock_file = stack.enter_context(self._lock_path.open("ab"))
                fcntl.flock(lock_file, fcntl.LOCK_SH)
                inherited_descriptors.append(lock_file.fileno())
            try:
                process = subprocess.Popen(
                    ["git", *config_arguments, *arguments],
                    cwd=self.cwd,
                    env=self._environment,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=inherited_descriptors,
                    start_new_session=True,  # Ctrl-C drains a run, and must not interrupt git.
                )
            except FileNotFoundError as error:
                if error.filename == "git":
                    raise InvalidRequestError(
                        "git is not on PATH. Install git 2.36 or later.", code="git-not-found"
                    ) from None
                output = os.fsencode(f"{self.cwd} does not exist")
                raise GitError(arguments[0], FATAL_EXIT_CODE, output) from None
            stack.enter_context(process)
            try:
                yield process
            except BaseException:
                _kill_process_group(process)
                raise


def _kill_process_group(process: subprocess.Popen[bytes]) -> None:
    """Kill git and any hook or signing program.

    SIGINT comes first: git removes its lock files, and a hook restores the edits that it stashed.
    """
    with suppress(ProcessLookupError, PermissionError):
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            os.killpg(process.pid, signal_number)
            with suppress(subprocess.TimeoutExpired, ValueError):  # A pipe may be closed already.
                process.communicate(timeout=_TERMINATION_GRACE_SECONDS)  # Hooks inherit stderr.
        os.killpg(process.pid, signal.SIGKILL)


def _get_environment_without_git(keep_prefixes: tuple[str, ...]) -> dict[str, str]:
    """Return `os.environ` without `GIT_*` variables, except those that match `keep_prefixes`."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(keep_prefixes)
    }


def get_clean_environment() -> dict[str, str]:
    """Return `os.environ` without the variables that would point git at another repository."""
    return {
        name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLE_NAMES
    }


def join_lines(lines: Iterable[str]) -> bytes:
    """Terminate each of `lines` with a newline, as input for a git command."""
    return "".join(f"{line}\n" for line in lines).encode()


def join_records(records: Iterable[bytes]) -> bytes:
    """Terminate each of `records` with NUL, as input for a git command with `-z`."""
    return b"".join(record + b"\0" for record in records)


def find_repository_root(path: Path) -> Path | None:
    """Return the root of the checkout that contains `path`, or None if there is none.

    `path` need not exist. Raises `InvalidRequestError` if git cannot use the repository.
    """
    path = path.absolute()
    directory = next(candidate for candidate in (path, *path.parents) if candidate.is_dir())
    try:
        return Path(Git.from_checkout(directory).read_text("rev-parse", "--show-toplevel"))
    except GitError as error:
        if "not a git repository" in error.detail or "in a work tree" in error.detail:
            return None
        # For dubious ownership or an invalid config, git's message names the fix.
        raise InvalidRequestError(
            f"git cannot use {directory}: {error.detail}", code="repository-unusable"
        ) from None
