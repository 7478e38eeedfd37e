"""`action.yml` and the recipes in docs/how-to/ci.md, run against local forges."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.adapters.forges.local_github import LocalGitHub
from tests.adapters.forges.local_gitlab import LocalGitLab
from tests.adapters.forges.local_server import PROJECT, TOKEN
from tests.workflows.modes.panel.common import ADD, SOUND
from tests.workflows.reporting.common import require_program

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
*WORKFLOWS, GITLAB_RECIPE = re.findall(
    r"```yaml\n(.*?)```", (ROOT / "docs/how-to/ci.md").read_text(), re.DOTALL
)
EXPRESSION = re.compile(r"\$\{\{ (.*?) }}")


class Runner:
    """A new machine with a shallow clone of the forge's default branch."""

    def __init__(self, project, forge, name):
        self.home = project.directory / name
        self.checkout = self.home / "checkout"
        project.run_git("clone", "-q", "--depth=1", "-bmain", project.root.as_uri(), self.checkout)
        project.run_git("-C", self.checkout, "remote", "set-url", "origin", forge.clone_url)
        self.env = {"PATH": project.env["PATH"], "HOME": str(self.home)}

    def run_script(self, script, variables):
        return subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=self.checkout,
            env=self.env | variables,
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )


class ActionRunner(Runner):
    def __init__(self, project, forge, name):
        super().__init__(project, forge, name)
        inputs = {key: value["default"] for key, value in ACTION["inputs"].items()}
        inputs |= {"reviewer": "alpha beta", "arguments": "--budget=calls=20\n", "token": TOKEN}
        inputs["config"] = project.config.read_text()
        self._values = {f"inputs.{key}": value for key, value in inputs.items()} | {
            "runner.temp": str(self.home),
            "github.event.pull_request.html_url": f"{forge.url}/{PROJECT}/pull/1",
        }
        self.env |= {
            "RUNNER_TEMP": str(self.home),
            "GITHUB_SERVER_URL": forge.url,
            "GITHUB_OUTPUT": str(self.home / "output"),
            "GITHUB_STEP_SUMMARY": str(self.home / "summary"),
        }

    def get_cache_path(self, step_name):
        return Path(self._expand_expressions(find_step(step_name)["with"]["path"]))

    def run_step(self, name):
        step = find_step(name)
        variables = {key: self._expand_expressions(value) for key, value in step["env"].items()}
        return self.run_script(step["run"], variables)

    def _expand_expressions(self, text):
        return EXPRESSION.sub(lambda match: self._values[match[1]], text)


def find_step(name):
    (step,) = (step for step in ACTION["runs"]["steps"] if step["name"] == name)
    return step


def list_reviewed_files(project):
    return sorted(path for call in project.list_calls("review") for path in call["task"]["files"])


def test_workflows_and_action_pass_actionlint(project):
    # The linter reads only workflows, so the action's steps are checked as the steps of one.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps_workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    texts = [workflow.replace("OWNER/relook@REF", "./") for workflow in WORKFLOWS]
    texts.append(yaml.safe_dump(steps_workflow))
    project.write_files({f".github/workflows/{i}.yml": text for i, text in enumerate(texts)})
    shutil.copy(ROOT / "action.yml", project.root)
    subprocess.run([require_program("actionlint")], cwd=project.root, check=True)


def test_action_comments_and_reviews_only_changed_file_after_push(project):
    project.create_change({"add.py": ADD, "notes.py": "LIMIT = 1\n"})
    with LocalGitHub(project.root) as forge:
        first = ActionRunner(project, forge, "first")
        review = first.run_step("Review")
        assert (review.returncode, first.run_step("Write the reports").returncode) == (1, 0)
        first_line, *_, last_line = review.stdout.splitlines()
        assert last_line == f"::{first_line.removeprefix('::stop-commands::')}::"
        report_path = Path((first.home / "output").read_text().strip().removeprefix("report="))
        assert json.loads(report_path.read_text())["budgets"]["calls"]["limit"] == 20
        assert "add.py" in (first.home / "summary").read_text()
        assert [comment.position for comment in forge.comments if comment.position] == [
            ("add.py", "new", 2)
        ]

        project.commit_files({"add.py": SOUND})
        forge.update_head()
        second = ActionRunner(project, forge, "second")
        shutil.copytree(
            first.get_cache_path("Save the review cache"),
            second.get_cache_path("Restore the review cache"),
        )
        assert second.run_step("Review").returncode == 0
    assert list_reviewed_files(project) == ["add.py"] * 4 + ["notes.py"] * 2


def test_gitlab_job_comments_and_reuses_its_cache(project):
    project.create_change({"add.py": ADD}, base={"relook.toml": 'reviewer = "alpha"\n'})
    job = yaml.safe_load(GITLAB_RECIPE)["relook"]
    write_config, review = job["script"][-2:]
    add_providers = f"cat '{project.config}' >> ~/relook.toml"
    script = "\n".join([*job["script"][:-2], write_config, add_providers, review])
    with LocalGitLab(project.root) as forge:
        variables = {
            "RELOOK_TOKEN": TOKEN,
            "CI_SERVER_FQDN": forge.host,
            "CI_SERVER_URL": forge.url,
            "CI_MERGE_REQUEST_PROJECT_URL": f"{forge.url}/{PROJECT}",
            "CI_MERGE_REQUEST_IID": "1",
        }
        first, second = Runner(project, forge, "first"), Runner(project, forge, "second")
        assert first.run_script(script, variables).returncode == 1
        assert first.run_script("\n".join(job["after_script"]), variables).returncode == 0
        (cache_name,) = job["cache"]["paths"]
        shutil.copytree(first.checkout / cache_name, second.checkout / cache_name)
        assert second.run_script(script, variables).returncode == 1
        assert len(forge.comments) == 2  # The finding and the summary.
    assert list_reviewed_files(project) == ["add.py"]
