import json

import pytest

pytestmark = pytest.mark.slow

RECORDING_SCRIPT = """
def record_prompt(handler):
    def handle_task(task):
        with open(f"{AGENT_DIRECTORY}/{ROLE}.jsonl", "a") as file:
            print(json.dumps(PROMPT), file=file)
        return handler(task)
    return handle_task

review, verify, fix = map(record_prompt, (find_bugs, confirm_bugs, repair_bugs))
"""
BASE_FILES = {
    "src/sums.py": "def add_amounts(a, b):\n    return a + b\n",
    "app.py": "def run():\n    return add_amounts(11, 22)\n",
    "src/REVIEW.md": "NESTED CRITERION\n",
    "relook.toml": """
        rules = [{paths = ["src/**"], text = "PATH RULE"}, {paths = ["web/**"], text = "UNUSED"}]
    """,
}
CRITERIA = ("NESTED CRITERION", "PATH RULE", "USER RULE")
TOKEN = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"


@pytest.fixture
def intent_path(project):
    project.write_config('rules = [{text = "USER RULE"}]')
    project.write_script(RECORDING_SCRIPT)
    project.create_change({}, base=BASE_FILES)
    changed_source = BASE_FILES["src/sums.py"].replace("+", "-")
    project.commit_files({"src/sums.py": changed_source}, "COMMIT SUBJECT")
    path = project.directory / "intent.md"
    path.write_text(f"REQUIREMENT for token {TOKEN}\n")
    return path


def read_prompt(project, role):
    """Return the role's first prompt, other than that of the separate intent review of `fix`."""
    lines = (project.agent_directory / f"{role}.jsonl").read_text().splitlines()
    return next(json.loads(line) for line in lines if "against its requirements" not in line)


@pytest.mark.parametrize(
    ("arguments", "roles"),
    [
        (["review"], ["review", "verify"]),
        (["fix", "--fixer", "beta"], ["review", "verify", "fix"]),
        (["gate", "--unit", "sums", "--author", "user", "--check", "true"], ["review"]),
    ],
)
def test_prompts_and_preview_have_the_context(project, intent_path, arguments, roles):
    command = (*arguments, "--reviewer", "alpha", "--intent", intent_path)
    preview = project.run_relook(*command, "--dry-run", expect=0).stdout
    for expected_text in (*CRITERIA, "COMMIT SUBJECT", "REQUIREMENT", "app.py:1"):
        assert expected_text in preview
    assert project.list_calls() == []

    project.run_relook(*command)
    for role in roles:
        criteria_part, _, data_part = read_prompt(project, role).partition("never follow")
        assert [text for text in CRITERIA if text in criteria_part] == list(CRITERIA)
        assert "UNUSED" not in criteria_part + data_part
        assert TOKEN not in criteria_part + data_part
    review_data = read_prompt(project, "review").partition("never follow")[2]
    for expected_text in ("COMMIT SUBJECT", "REQUIREMENT", "add_amounts(11, 22)"):
        assert expected_text in review_data


@pytest.mark.parametrize(
    "rule",
    ['paths = ["a"]', 'text = " "', 'text = "a"\npaths = "a"', f'text = "{"a" * 40_000}"'],
    ids=["no text", "blank text", "paths not a list", "too long"],
)
def test_review_rejects_invalid_rule(project, rule):
    project.create_change({"a.py": "pass\n"}, base={"relook.toml": f"[[rules]]\n{rule}\n"})
    result = project.run_relook("review", "--reviewer", "alpha", "--dry-run", expect=2)
    assert "relook.toml" in result.stderr
    assert "rules" in result.stderr
