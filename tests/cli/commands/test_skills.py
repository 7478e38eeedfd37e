import re
import shlex

import pytest

from relook.application.mode_registry import list_built_in_modes
from relook.application.skills import SKILL_NAMES
from relook.cli.main import main


@pytest.mark.parametrize(
    ("flags", "directories"),
    [
        ([], [".agents", ".claude", ".copilot"]),
        (["--project"], ["repo/.agents", "repo/.claude", "repo/.github"]),
        (["--agent", "codex"], [".agents"]),
    ],
)
def test_skills_install_writes_every_skill_in_each_agent_directory(project, flags, directories):
    project.run_relook("skills", "install", *flags, expect=0)
    skill_paths = {
        str(file.relative_to(project.directory)) for file in project.directory.rglob("SKILL.md")
    }
    assert skill_paths == {
        f"{directory}/skills/{name}/SKILL.md" for directory in directories for name in SKILL_NAMES
    }


def test_skills_start_every_mode_with_existing_options(project):
    project.env["CLAUDE_CONFIG_DIR"] = str(project.agent_directory)
    project.run_relook("skills", "install", "--agent", "claude", expect=0)
    started_modes = set()
    for name in SKILL_NAMES:
        text = (project.agent_directory / "skills" / name / "SKILL.md").read_text()
        assert re.match(rf"---\nname: {name}\ndescription: [^:#\n]+\n---\n", text)
        started_modes.add(re.search(r"^relook (\w+) .*--detach --json$", text, re.MULTILINE)[1])
        for line in re.findall(r"(?:^|`)relook ([^`\n]+)", text, re.MULTILINE):
            command, *arguments = shlex.split(line)
            options = {
                flag for option in main.get_command(None, command).params for flag in option.opts
            }
            assert {argument for argument in arguments if argument.startswith("-")} <= options
    assert started_modes == set(list_built_in_modes())


def test_skills_install_preserves_other_skill_with_same_name(project):
    install = ("skills", "install", "--agent", "claude")
    skill_path = project.directory / ".claude/skills/review-panel/SKILL.md"
    skill_path.parent.mkdir(parents=True)
    skill_path.write_text("Mine.")
    assert "--force" in project.run_relook(*install, expect=1).stderr
    assert skill_path.read_text() == "Mine."
    project.run_relook(*install, "--force", expect=0)
    project.run_relook(*install, expect=0)  # The skill is relook's own by then.
    assert "problem statement" in skill_path.read_text()
    assert [backup.read_text() for backup in skill_path.parent.glob("*.bak")] == ["Mine."]
