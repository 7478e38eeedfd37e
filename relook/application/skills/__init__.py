"""Installs the agent skills that let a user's coding agent start each mode."""

import os
from pathlib import Path
from typing import NamedTuple

import jinja2

from relook.engine.errors import InvalidRequestError

SKILL_NAMES = (
    "review-change",
    "review-and-fix",
    "review-panel",
    "reviewer",
    "review-loop",
    "ultimate-review",
    "compare-reviewers",
)
OWNERSHIP_MARKER = (
    "<!-- From `relook skills install`, which replaces this file while this line is in it. -->"
)

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


class SkillLocation(NamedTuple):
    """The directories in which an agent looks for `skills/`."""

    user_directory: str  # Relative to the user's home directory.
    project_directory: str  # Relative to the root of a repository.
    override_variable: str | None = None  # An environment variable that replaces `user_directory`.

    def get_skills_directory(self, repository: Path | None) -> Path:
        if repository:
            return repository / self.project_directory / "skills"
        override = self.override_variable and os.environ.get(self.override_variable)
        return Path(override or Path.home() / self.user_directory) / "skills"


LOCATIONS_BY_AGENT = frozendict(
    claude=SkillLocation(".claude", ".claude", "CLAUDE_CONFIG_DIR"),
    codex=SkillLocation(".agents", ".agents"),
    copilot=SkillLocation(".copilot", ".github", "COPILOT_HOME"),
)


class SkillInstallation(NamedTuple):
    """The result of installing the skills for one agent."""

    agent: str
    directory: Path
    installed_names: list[str]
    conflicting_names: list[str]  # Not installed, because another skill has the name.


def install_skills(agent: str, repository: Path | None, *, force: bool) -> SkillInstallation:
    """Install every skill for `agent`, in `repository` or else in the user's home directory.

    With `force`, another skill of the same name is replaced, and kept as a backup.
    """
    if agent not in LOCATIONS_BY_AGENT:
        raise InvalidRequestError(
            f"there are no skills for {agent!r}; name one of {', '.join(LOCATIONS_BY_AGENT)}",
            code="unknown-agent",
        )
    directory = LOCATIONS_BY_AGENT[agent].get_skills_directory(repository)
    installation = SkillInstallation(agent, directory, [], [])
    for name in SKILL_NAMES:
        path = directory / name / "SKILL.md"
        if path.exists() and OWNERSHIP_MARKER not in path.read_text("utf-8", "replace"):
            if not force:
                installation.conflicting_names.append(name)
                continue
            _move_to_backup(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        template = _TEMPLATES.get_template(f"{name}.md")
        path.write_text(template.render(name=name, ownership_marker=OWNERSHIP_MARKER), "utf-8")
        installation.installed_names.append(name)
    return installation


def _move_to_backup(path: Path) -> None:
    backup_count = len(list(path.parent.glob(f"{path.name}.*.bak")))
    path.rename(path.with_name(f"{path.name}.{backup_count + 1}.bak"))
