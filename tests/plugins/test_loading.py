"""Tests which plug-ins are loaded, with distributions whose metadata the tests write."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from relook import Client
from relook.application.mode_registry import COMMAND_NAMES, list_built_in_modes
from relook.cli.main import COMMANDS
from relook.testing.script_controller import SCRIPTED_PROVIDER_PATH

REFERENCE = (Path(__file__).parents[2] / "docs" / "reference" / "plugins.md").read_text()
PROVIDER_SOURCE = re.search(r"```python\n(.*?)```", REFERENCE, re.DOTALL)[1]
MODE_SOURCE = '''
from relook.plugins import *

class Config(RunConfig):
    max_words: int = 10
    topics: tuple[str, ...] = ()
    terse: bool = True

class Summary(Reply):
    text: str

class Summarize(AgentCall[Summary], name="summarize-NAME"):
    instructions = "Summarize the project."
    max_words: int

def create_jobs(run):
    call = Summarize(role_name="writer", commit=run.plan.target.head, max_words=run.plan.max_words)
    return use_cache(run, [call])

class SummaryMode(PluginMode[Config]):
    """Summarize the project."""

    name = "NAME"
    config_type = Config
    roles = {"writer": Role(Access.READ)}
    graph = Graph(Edge(State("write", create_jobs), End("written", code=Code.PASSED)))

    def build_details(self, run):
        texts = [reply.text for reply in run.list_results(Summarize, all_states=True)]
        return {"texts": texts, "topics": run.plan.topics, "terse": run.plan.terse}

MODE = SummaryMode()
'''


def write_plugin(directory, module, name, source=MODE_SOURCE, *, group="modes", value="MODE"):
    """Write the distribution `module` into `directory`, as an installer would."""
    metadata_directory = directory / f"{module}-1.0.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text(f"Name: {module}\nVersion: 1.0\n")
    entry_points = f"[relook.{group}]\n{name} = {module}:{value}\n"
    (metadata_directory / "entry_points.txt").write_text(entry_points)
    (directory / f"{module}.py").write_text(source.replace("NAME", name))


def prepend_paths(*directories):
    def extend_search_path():
        sys.path[:0] = map(str, directories)

    return extend_search_path


def check_plugins(project, before):
    """Return the error code of each plug-in, by distribution."""

    def print_checks():
        before()
        checks = Client().check_plugins()
        print(json.dumps({check.distribution: check.error_code for check in checks}))
        sys.exit(0)

    return project.run_relook(before=print_checks, expect=0).json


def test_plugin_names_exclude_every_command():
    assert set(COMMANDS) <= {*COMMAND_NAMES, *list_built_in_modes()}


@pytest.mark.slow
def test_faulty_plugin_disables_only_itself(project):
    site = project.directory / "site"
    write_plugin(site, "sound", "summary")
    write_plugin(site, "raising", "raising", "1 / 0")
    write_plugin(site, "exiting", "exiting", "raise SystemExit(0)")
    write_plugin(site, "mistyped", "mistyped", "MODE = 1")
    write_plugin(site, "job_clash", "job", MODE_SOURCE.replace("summarize-NAME", "review"))
    write_plugin(site, "option_clash", "option", MODE_SOURCE.replace("terse", "new"))
    write_plugin(site, "mode_clash", "review")
    write_plugin(site, "command_clash", "status")
    write_plugin(site, "first_twin", "twin")
    write_plugin(site, "second_twin", "twin")
    write_plugin(site, "provider_clash", "ruff", group="providers")
    write_plugin(site, "bad_provider", "bad", "MODE = int", group="providers")
    raising_provider = PROVIDER_SOURCE.replace("sys.executable", "1 / 0")
    write_plugin(site, "late", "late", raising_provider, group="providers", value="AcmeProvider")
    write_plugin(site, "malformed", "malformed")
    (site / "malformed-1.0.dist-info/entry_points.txt").write_text("[relook.modes]\nno value\n")
    project.create_change({"calc.py": "x = 1\n"})
    before = prepend_paths(site)

    doctor = project.run_relook("doctor", "--json", before=before, expect=1).json
    broken = ("raising", "exiting", "mistyped", "job_clash", "option_clash", "bad_provider")
    clashing = ("mode_clash", "command_clash", "first_twin", "second_twin", "provider_clash")
    assert {plugin["distribution"]: plugin["error_code"] for plugin in doctor["plugins"]} == {
        "sound": None,
        "late": None,
        **dict.fromkeys(broken, "plugin-broken"),
        **dict.fromkeys(clashing, "plugin-name-taken"),
    }
    assert not next(item for item in doctor["providers"] if item["name"] == "late")["ready"]
    for arguments, expected_code in [
        (["raising"], "plugin-broken"),
        (["review", "--reviewer", "late"], "plugin-broken"),
        (["twin"], "plugin-name-taken"),
        (["review", "--reviewer", "bad"], "plugin-broken"),
    ]:
        assert project.run_relook(*arguments, before=before, expect=2).error_code == expected_code
    help_text = project.run_relook("--help", before=before, expect=0).stdout
    assert "  summary " in help_text
    assert "raising" not in help_text
    project.run_relook("review", "--reviewer", "ruff", before=before, expect=0)
    project.run_relook("status", before=before, expect=0)


@pytest.mark.slow
def test_plugin_in_repository_is_imported_only_when_trusted(project):
    marker = project.directory / "imported"
    source = f"open({str(marker)!r}, 'w').close()\n{MODE_SOURCE}"
    site, venv = project.directory / "site", project.root / ".venv" / "site-packages"
    write_plugin(project.root, "in_root", "first", source)
    write_plugin(venv, "in_venv", "second", source)
    write_plugin(site, "editable", "third", source)
    (site / "editable.py").rename(project.root / "editable.py")
    write_plugin(site, "shadowed", "fourth")
    (project.root / "shadowed.py").write_text(source.replace("NAME", "fourth"))
    write_plugin(site, "linked", "fifth", source)
    (site / "linked.py").rename(project.root / "link_target.py")
    (site / "linked.py").symlink_to(project.root / "link_target.py")
    write_plugin(site, "outside", "sixth")
    write_plugin(project.root, "impostor", "sixth", source)
    write_plugin(project.root, "relook", "review", source)
    (project.root / "relook.py").unlink()
    project.create_change({"src/calc.py": "x = 1\n"})
    repository, project.root = project.root, project.root / "src"
    before = prepend_paths(repository, venv, site)

    untrusted = ("in_root", "in_venv", "editable", "shadowed", "linked", "impostor")
    expected_codes = {"outside": None, **dict.fromkeys(untrusted, "plugin-in-repository")}
    assert check_plugins(project, before) == expected_codes
    project.env["RELOOK_TRUSTED_PLUGIN_DIR"] = ".."
    assert project.run_relook("third", before=before, expect=2).error_code == "plugin-in-repository"
    project.run_relook("--help", before=before, expect=0)
    project.run_relook("graph", "review", before=before, expect=0)
    assert not marker.exists()

    project.env["RELOOK_TRUSTED_PLUGIN_DIR"] = str(repository)
    project.run_relook("third", "--writer", "alpha", "--dry-run", before=before, expect=0)
    assert marker.exists()


@pytest.mark.slow
def test_module_invocation_imports_nothing_from_working_directory(project):
    project.write_files({"click.py": "raise SystemExit(9)"})
    argv = [sys.executable, "-m", "relook", "--version"]
    assert subprocess.run(argv, cwd=project.root, env=project.env, check=False).returncode == 0


@pytest.mark.slow
def test_plugin_mode_calls_plugin_provider_with_own_options(project):
    site = project.directory / "site"
    write_plugin(site, "summary_mode", "summary")
    write_plugin(site, "acme", "acme", PROVIDER_SOURCE, group="providers", value="AcmeProvider")
    (site / "acme_worker.py").write_text(
        f"import runpy, sys; sys.argv[1:] = [{str(project.agent_directory)!r}, 'acme'];"
        f"runpy.run_path({str(SCRIPTED_PROVIDER_PATH)!r}, run_name='__main__')"
    )
    project.env["PYTHONPATH"] = str(site)
    project.create_change({"calc.py": "x = 1\n"})
    project.write_script("def summarize_summary(task): return {'text': str(task['inputs'])}")

    def run_summary(*arguments, expect=0):
        command = ("summary", "--writer", "acme", "--json", *arguments)
        return project.run_relook(*command, before=prepend_paths(site), expect=expect)

    result = run_summary("--max-words", "5", "--topics", "a", "--topics", "b", "--no-terse").json
    assert result["texts"] == ["{'max_words': 5}"]
    assert (result["topics"], result["terse"]) == (["a", "b"], False)
    assert run_summary("--max-words", "5").json["texts"] == result["texts"]
    assert [call["name"] for call in project.list_calls()] == ["acme"]
    project.commit_files({"README.md": "Another project.\n"})
    run_summary("--max-words", "5")
    assert len(project.list_calls()) == 2
    assert run_summary("--max-words", "few", expect=2).error_code == "invalid-option"


@pytest.mark.slow
def test_status_and_list_read_no_entry_points(project):
    project.create_change({"calc.py": "x = 1\n"})
    project.run_relook("review", "--reviewer", "alpha", expect=0)
    for command in ("status", "list"):
        argv = [sys.executable, "-X", "importtime", "-m", "relook", command]
        options = {"cwd": project.root, "env": project.env, "capture_output": True, "text": True}
        import_log = subprocess.run(argv, check=True, **options).stderr
        assert "relook.application.mode_registry" in import_log
        assert "relook.adapters.plugins.discovery" not in import_log
