"""Detect a repository's convention for commit subjects, and rewrite a message to follow it."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from relook.adapters.git import objects
from relook.adapters.git.hooks import locate_hook
from relook.adapters.git.paths import encode_path
from relook.adapters.git.runner import Git, get_clean_environment

MAX_LINE_LENGTH = 72
_SHORT_SUBJECT_LENGTH = 50
_RECENT_COMMIT_COUNT = 10
_HISTORY_COMMIT_COUNT = 30
_MAX_PATH_COUNT = 20
_MAX_SEARCH_DEPTH = 1000  # In commits. The search for a new path would read the whole history.

_TYPES = "feat|fix|build|chore|ci|docs|perf|refactor|revert|style|test"
_CONVENTIONAL_PREFIX = re.compile(rf"^(?P<type>{_TYPES})(?P<scope>\([^()]+\))?!?: ")
_ISSUE_KEY = r"(?!UTF-|SHA-|ISO-|CVE-)(?:[A-Z][A-Z0-9]+-|gh-|#)\d+"
_ISSUE_KEY_PREFIX = re.compile(rf"^(?:\[{_ISSUE_KEY}\]|{_ISSUE_KEY})(?::| -)? ")
_ISSUE_KEY_SUFFIX = re.compile(r" [(\[][A-Z][A-Z0-9]+-\d+[)\]]$")
_COMPONENT_PREFIX = re.compile(r"^(?!(?i:wip|tweak|rework):)(?:[\w./-]+:|\[[\w./ -]+\]) ")
_EMOJI_PREFIX = re.compile(r"^(?::\w+:|[\u2600-\u2bff\U0001f300-\U0001faff]\ufe0f?) ")
_LOWERCASE_START = re.compile(r"^[a-z]+ ")
_UPPERCASE_START = re.compile(r"^[A-Z][a-z]+ ")
_GENERATED_SUBJECT = re.compile(r'(?:fixup|squash|amend)! |Revert "|Merge |Initial commit$')
_FINDING_SUBJECT = re.compile(r"^Fix (?=\S*\d[:,])")

_LINTER_CONFIG_NAME = re.compile(r"\.commitlintrc.*|commitlint\.config\..*|\.czrc|\.?cz\.toml")
_LINTER_HOST_NAMES = (".pre-commit-config.yaml", "package.json", "pyproject.toml", "lefthook.yml")
_LINTER_REFERENCE = re.compile(r"commitlint|commitizen|conventional-pre-commit")
_TYPE_ALTERNATION = re.compile(r"\bfeat\b.*\|fix\b|\bfix\b.*\|feat\b")

# The first match gives the type of a subject. The default is `feat`.
_TYPES_BY_PATTERN = frozendict(
    {
        r"Write the evals|Repair the grader": "test",
        r"Record rules": "docs",
        r"(Round \d+: |Rework: |Tweak: )?(?i:fix|repair|correct|resolve)\b": "fix",
    }
)
_EMOJIS_BY_TYPE = frozendict(
    fix=(":bug:", "\N{BUG}"),
    feat=(":sparkles:", "\N{SPARKLES}"),
    test=(":white_check_mark:", "\N{WHITE HEAVY CHECK MARK}"),
    docs=(":memo:", "\N{MEMO}"),
)


class CommitConvention(NamedTuple):
    """The format of a subject. The defaults leave it unchanged."""

    issue_prefix: str = ""
    issue_suffix: str = ""
    types: frozenset[str] = frozenset()  # The types in use, if it is Conventional Commits.
    scope: str = ""  # With its parentheses.
    component_prefix: str = ""
    emoji: str = ""  # An example from the history, either a shortcode or a character.
    is_lowercase: bool = False
    max_subject_length: int = MAX_LINE_LENGTH

    def format_message(self, message: str) -> str:
        """Return `message` in this convention. A prefix that it already has is not repeated."""
        subject, separator, body = message.partition("\n")
        if self.types:  # commitlint also limits the length of the body's lines.
            body = "\n".join(map(_wrap_line, body.split("\n")))
        return self._format_subject(subject) + separator + body

    def _format_subject(self, subject: str) -> str:
        text = subject.removeprefix(self.issue_prefix).removesuffix(self.issue_suffix)
        prefix = ""
        if not self._has_prefix(text):
            prefix = self._build_prefix(_infer_type(text))
            if self.types:
                text = _FINDING_SUBJECT.sub("Resolve ", text).rstrip(".")
            if self.is_lowercase and not text[1:2].isupper():
                text = text[:1].lower() + text[1:]
        prefix = self.issue_prefix + prefix
        max_length = max(self.max_subject_length - len(prefix + self.issue_suffix), 20)
        if len(text) > max_length:  # No ellipsis: linters reject trailing punctuation.
            text = text[: max_length + 1].rsplit(" ", 1)[0][:max_length].rstrip(" .,:;")
        return prefix + text + self.issue_suffix

    def _has_prefix(self, subject: str) -> bool:
        if self.types:
            return bool(_CONVENTIONAL_PREFIX.match(subject))
        return bool((_EMOJI_PREFIX if self.emoji else _COMPONENT_PREFIX).match(subject))

    def _build_prefix(self, commit_type: str) -> str:
        if self.types:
            return f"{commit_type if commit_type in self.types else 'chore'}{self.scope}: "
        if self.emoji:
            shortcode, character = _EMOJIS_BY_TYPE[commit_type]
            return f"{shortcode if self.emoji.isascii() else character} "
        return self.component_prefix


def detect_convention(
    git: Git, base: str, head: str, paths: Sequence[str], hook_text: str = ""
) -> CommitConvention:
    """Return the convention for a commit on `head` that changes `paths`.

    `base..head` is the change under review, and `hook_text` is the user's `commit-msg` hook.
    """
    recent_subjects = _read_subjects(git, _RECENT_COMMIT_COUNT, head)
    base_subjects = _read_subjects(git, _HISTORY_COMMIT_COUNT, base)
    # The convention may be new, or the branch's own commits may be drafts that ignore it.
    samples = [
        [_ISSUE_KEY_PREFIX.sub("", subject) for subject in subjects]
        for subjects in (recent_subjects, base_subjects)
    ]
    # An issue key of an earlier change would be a false reference.
    change_subjects = _read_subjects(git, _RECENT_COMMIT_COUNT, f"{base}..{head}")
    history = [*samples[0], *samples[1]]
    is_short = len(base_subjects) == _HISTORY_COMMIT_COUNT and all(
        len(subject) <= _SHORT_SUBJECT_LENGTH for subject in (*recent_subjects, *base_subjects)
    )
    convention = CommitConvention(
        issue_prefix=_find_first(_ISSUE_KEY_PREFIX, change_subjects),
        issue_suffix=_find_first(_ISSUE_KEY_SUFFIX, change_subjects),
        max_subject_length=_SHORT_SUBJECT_LENGTH if is_short else MAX_LINE_LENGTH,
    )

    def list_related_subjects() -> list[str]:
        subjects = _read_subjects(git, _RECENT_COMMIT_COUNT, head, paths[:_MAX_PATH_COUNT])
        return [_ISSUE_KEY_PREFIX.sub("", subject) for subject in subjects]

    def is_prevalent(pattern: re.Pattern[str]) -> bool:
        return any(_is_common(pattern, sample) for sample in samples)

    if is_prevalent(_CONVENTIONAL_PREFIX) or _has_conventional_linter(git, head, hook_text):
        matches = [match for subject in history if (match := _CONVENTIONAL_PREFIX.match(subject))]
        scope = ""
        if matches and all(match["scope"] for match in matches):
            related_matches = map(_CONVENTIONAL_PREFIX.match, list_related_subjects())
            scope = next(filter(None, [*related_matches, *matches]))["scope"] or matches[0]["scope"]
        descriptions = [match.string[match.end() :] for match in matches]
        return convention._replace(
            types=frozenset({"feat", "fix", *(match["type"] for match in matches)}),
            scope=scope,
            is_lowercase=not _is_common(_UPPERCASE_START, descriptions),
        )
    if is_prevalent(_EMOJI_PREFIX):
        convention = convention._replace(emoji=_find_first(_EMOJI_PREFIX, history))
    elif paths and is_prevalent(_COMPONENT_PREFIX):
        component = PurePosixPath(PurePosixPath(paths[0]).parts[0]).stem
        has_brackets = _find_first(_COMPONENT_PREFIX, history).startswith("[")
        default_prefix = f"[{component}] " if has_brackets else f"{component}: "
        related_prefix = _find_first(_COMPONENT_PREFIX, list_related_subjects())
        convention = convention._replace(component_prefix=related_prefix or default_prefix)
    descriptions = [_COMPONENT_PREFIX.sub("", _EMOJI_PREFIX.sub("", text)) for text in history]
    return convention._replace(is_lowercase=_is_common(_LOWERCASE_START, descriptions))


def read_commit_message_hook(root: Path) -> str:
    """Return the text of the `commit-msg` hook of the checkout `root`, or "" if it has none."""
    path = locate_hook(root, "commit-msg")
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def has_user_signoff(git: Git, base: str, head: str, root: Path) -> bool:
    """Return whether the committer of the checkout `root` signed off a commit in `base..head`."""
    identity = Git(root, get_clean_environment()).try_read_text("var", "GIT_COMMITTER_IDENT")
    if not (email := re.search(r"<[^<>]+>", identity or "")):
        return False
    trailer_format = "--format=%(trailers:key=Signed-off-by,valueonly)"
    records = git.read_records("log", "-z", trailer_format, f"{base}..{head}", "--")
    return any(email[0].lower() in record.decode(errors="replace").lower() for record in records)


def _read_subjects(git: Git, max_count: int, revision: str, paths: Sequence[str] = ()) -> list[str]:
    """Return the latest subjects that no tool generated, newest first."""
    options = ("-z", "--no-merges", f"--max-count={max_count}", "--format=%ae%n%s")
    limit = ("--ignore-missing", f"^{revision}~{_MAX_SEARCH_DEPTH}") if paths else ()
    records = git.read_records("log", *options, revision, *limit, "--", *map(encode_path, paths))
    entries = (record.decode(errors="replace").partition("\n") for record in records)
    return [
        subject
        for email, _, subject in entries
        if email != "relook@localhost"
        and "[bot]" not in email
        and not _GENERATED_SUBJECT.match(subject)
    ]


def _has_conventional_linter(git: Git, commit: str, hook_text: str) -> bool:
    """Return whether `hook_text` or a top-level file of `commit` enforces Conventional Commits."""
    if _LINTER_REFERENCE.search(hook_text) or _TYPE_ALTERNATION.search(hook_text):
        return True
    host_blobs = []
    for record in git.read_records("ls-tree", "-z", commit):
        fields, _, name = record.decode(errors="replace").partition("\t")
        _, kind, blob = fields.split()
        if _LINTER_CONFIG_NAME.fullmatch(name):
            return True
        if kind == "blob" and name in _LINTER_HOST_NAMES:
            host_blobs.append(blob)
    text = b"\n".join(objects.read_blobs(git, host_blobs)).decode(errors="replace")
    return bool(_LINTER_REFERENCE.search(text))


def _infer_type(subject: str) -> str:
    types = (name for pattern, name in _TYPES_BY_PATTERN.items() if re.match(pattern, subject))
    return next(types, "feat")


def _is_common(pattern: re.Pattern[str], subjects: Sequence[str]) -> bool:
    """Return whether `pattern` matches at least half of `subjects`, and at least one."""
    match_count = sum(bool(pattern.search(subject)) for subject in subjects)
    return match_count > 0 and 2 * match_count >= len(subjects)


def _find_first(pattern: re.Pattern[str], subjects: Sequence[str]) -> str:
    return next((match[0] for subject in subjects if (match := pattern.search(subject))), "")


def _wrap_line(line: str) -> str:
    """Wrap `line` with its indentation, which keeps it from being parsed as a trailer."""
    indent = line.removesuffix(line.lstrip())
    return textwrap.fill(line, MAX_LINE_LENGTH, subsequent_indent=indent, break_on_hyphens=False)
