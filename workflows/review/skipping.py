"""Decides which files need no review, and which need one that no reviewer can give."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping

lazy from identify.identify import tags_from_filename

from relook.adapters.git import objects, skip_rules
from relook.adapters.git.attributes import read_boolean_attributes
from relook.adapters.git.workspace import TreeEntry, Workspace
from relook.workflows.review.partitions import MAX_LINE_BYTES

UNREADABLE_PREFIX = "no reviewer can read it"
LOCK_FILE = "lock file"
MINIFIED = "minified"
LINE_TOO_LONG = f"has a line over {MAX_LINE_BYTES >> 10} KiB"

_REASONS_BY_ATTRIBUTE = frozendict(
    {
        "linguist-generated": "marked as generated in .gitattributes",
        "linguist-vendored": "marked as vendored in .gitattributes",
    }
)
# Exact names, because a handwritten file can have a name such as `db-lock.yaml`.
_LOCK_FILE_NAMES = frozenset(
    """
    .terraform.lock.hcl Berksfile.lock Brewfile.lock.json Cargo.lock Cartfile.resolved Chart.lock
    Gemfile.lock Gopkg.lock MODULE.bazel.lock Package.resolved Pipfile.lock Podfile.lock
    buf.lock buildscript-gradle.lockfile bun.lock bun.lockb composer.lock conan.lock conda-lock.yml
    deno.lock devbox.lock devenv.lock flake.lock gems.locked glide.lock go.sum go.work.sum
    gradle.lockfile mise.lock mix.lock npm-shrinkwrap.json package-lock.json packages.lock.json
    paket.lock pdm.lock pixi.lock pnpm-lock.yaml poetry.lock pubspec.lock rebar.lock renv.lock
    requirements-dev.lock requirements.lock settings-gradle.lockfile shard.lock shrinkwrap.yaml
    stack.yaml.lock symfony.lock uv.lock yarn.lock
    """.split()
)
_PYLOCK_NAME = re.compile(r"pylock(\.[^.]+)?\.toml")  # PEP 751 reserves these names.
# A name such as `find-min.js` is ambiguous, so `is_minified` decides from the content.
_MINIFIED_NAME = re.compile(r".+\.(min\.([cm]?js|css)|([cm]?js|css)\.map)")
_BUNDLE_SUFFIXES = (".js", ".mjs", ".cjs", ".css")
_MIN_MINIFIED_LINE_BYTES = 1000
_MAX_BYTES_PER_STATEMENT = 200
_COMMENT_PREFIXES = (b"//", b"/*", b"*")

# Text that holds data or prose, in the tags of the `identify` package.
_NON_SOURCE_TAGS = frozenset(
    {"csv", "geojson", "image", "json", "jsonl", "markdown", "pem", "plain-text", "tsv", "xml"}
)
# Build files that have one of those tags.
_SOURCE_TAGS = frozenset({"cmake", "msbuild", "pom"})
# Settings that only git and editors read.
_METADATA_NAMES = frozenset({".editorconfig", ".gitattributes", ".gitignore", ".mailmap"})
# These leave no source code unread.
_HARMLESS_REASONS = frozenset(
    {
        MINIFIED,
        skip_rules.DEPENDENCIES,
        skip_rules.NESTED_REPOSITORY,
        skip_rules.SUBMODULE,
        skip_rules.SYMLINK,
    }
)
_DESCRIPTIONS_BY_REASON = frozendict(
    {
        skip_rules.BINARY: "has NUL bytes",
        objects.LFS_POINTER: "only its Git LFS pointer is committed",
    }
)


def find_generated_files(
    workspace: Workspace, trusted_entries: Iterable[TreeEntry], paths: Collection[str]
) -> dict[str, str | None]:
    """Return a skip reason for each of `paths` that a tool or a third party wrote.

    `trusted_entries` has the `.gitattributes` files to apply, which the reviewed change must not
    control. The value is None for a path that they mark as not generated or not vendored.
    """
    attributes = read_boolean_attributes(
        workspace.git, trusted_entries, paths, _REASONS_BY_ATTRIBUTE
    )
    reasons: dict[str, str | None] = {}
    for path in paths:
        name = path.rpartition("/")[2]
        if values := attributes.get(path):
            set_attributes = (attribute for attribute, is_set in values.items() if is_set)
            reasons[path] = next(map(_REASONS_BY_ATTRIBUTE.get, set_attributes), None)
        elif name in _LOCK_FILE_NAMES or _PYLOCK_NAME.fullmatch(name):
            reasons[path] = LOCK_FILE
        elif _MINIFIED_NAME.fullmatch(name):
            reasons[path] = MINIFIED
    return reasons


def is_bundle_path(path: str) -> bool:
    """Return whether `path` has the suffix of a language that bundlers minify."""
    return path.endswith(_BUNDLE_SUFFIXES)


def is_minified(content: bytes) -> bool:
    """Return whether all of `content`, except comments, is very long lines of many statements."""
    lines = filter(None, map(bytes.strip, content.split(b"\n")))
    code_lines = [
        line
        for line in lines
        if len(line) >= _MIN_MINIFIED_LINE_BYTES or not line.startswith(_COMMENT_PREFIXES)
    ]
    if not code_lines or min(map(len, code_lines)) < _MIN_MINIFIED_LINE_BYTES:
        return False
    code = b"".join(code_lines)
    return (code.count(b";") + code.count(b"}")) * _MAX_BYTES_PER_STATEMENT >= len(code)


def is_source_file(path: str, content: bytes | None = None) -> bool:
    """Return whether the name `path`, or a shebang in `content`, shows code or configuration."""
    tags = tags_from_filename(posixpath.basename(path))
    if "text" in tags and (tags & _SOURCE_TAGS or not tags & _NON_SOURCE_TAGS):
        return True
    return not tags and content is not None and content.startswith(b"#!")


def find_unreadable_sources(
    workspace: Workspace, commit: str, skip_reasons: Mapping[str, str]
) -> dict[str, str]:
    """Return the source files of `commit` among `skip_reasons`, each with a reason and a remedy.

    `skip_reasons` has the files that cannot be given to a reviewer. A source file prevents a pass.
    """
    unreadable = {}
    for path, reason in skip_reasons.items():
        if reason in _HARMLESS_REASONS or (reason == skip_rules.SECRET and _is_secret_path(path)):
            continue
        if reason == skip_rules.SECRET_SOURCE or _is_committed_source(workspace, commit, path):
            unreadable[path] = (
                f"{UNREADABLE_PREFIX} ({_DESCRIPTIONS_BY_REASON.get(reason, reason)});"
                " review it manually, add it to `exclude` in the configuration, and start a new run"
            )
    return unreadable


def find_unsupported_sources(
    workspace: Workspace, commit: str, skip_reasons: Mapping[str, str]
) -> dict[str, str]:
    """Return the source files among `skip_reasons`, which has those that a provider cannot read."""
    return {
        path: f"{UNREADABLE_PREFIX} ({reason}); start a new run with another reviewer, or add it to"
        " `exclude` in the configuration"
        for path, reason in skip_reasons.items()
        if posixpath.basename(path) not in _METADATA_NAMES
        and not _is_secret_path(path)
        and _is_committed_source(workspace, commit, path)
    }


def _is_secret_path(path: str) -> bool:
    return skip_rules.is_credentials_file(path.encode(errors="replace"), read_content=bytes)


def _is_committed_source(workspace: Workspace, commit: str, path: str) -> bool:
    has_suffix = bool(posixpath.splitext(path)[1])
    return is_source_file(path, None if has_suffix else workspace.read_file(commit, path))
