"""Checks and workers get the outputs of the `setup` command, built from their own commit."""

import json

import pytest

from relook.adapters.environments.environment import CandidateEnvironment
from tests.workflows.modes.fix.common import FIX
from tests.workflows.modes.gate.common import WITH_FIXER
from tests.workflows.modes.loop.common import (
    LOOP_COMMAND,
    ONLY_LOOP_COMMAND,
    PROJECT_FILES,
    USER_FACING_SCRIPT,
    prepare_project,
)
from tests.workflows.modes.panel.common import ADD, PANEL, create_large_files, write_panel_script
from tests.workflows.modes.ultimate.common import ULTIMATE_WITH_CHECK, set_up_project

pytestmark = pytest.mark.slow

MODIFY_THEN_READ_SCRIPT = """
    read, default_probe = find_runnable_bugs, probe

    def probe(task):
        write_text(PATH, "modified")
        return default_probe(task)

    def verify(task):
        send_signal(read_text(PATH))
        return confirm_bugs(task)
"""


def build_setup_config(setup_command):
    """Return the files of a relook.toml whose `setup` is `setup_command`."""
    return {"relook.toml": f"setup = {json.dumps(setup_command)}\n"}


def list_signals(project):
    return sorted(file.name for file in (project.agent_directory / "signals").iterdir())


def test_verifier_gets_unmodified_user_dependencies(project):
    project.commit_files({".gitignore": "node_modules", "calc.py": ADD})
    project.write_files({"node_modules/x.js": "original"})
    write_panel_script(project, '    PATH = "node_modules/x.js"' + MODIFY_THEN_READ_SCRIPT)
    project.run_relook(*PANEL, "--no-coverage", expect=0)
    assert list_signals(project) == ["original"]


@pytest.mark.parametrize("path", ["node_modules/x.js", "src/_version.py", ":odd/built"])
def test_verifier_gets_unmodified_setup_outputs(project, path):
    setup_command = f"mkdir -p $(dirname {path}) && printf original > {path}"
    project.commit_files({"src/calc.py": ADD} | build_setup_config(setup_command))
    write_panel_script(project, f"    PATH = {path!r}" + MODIFY_THEN_READ_SCRIPT)
    project.run_relook(*PANEL, "src", "--no-coverage", expect=0)
    assert list_signals(project) == ["original"]


def test_list_build_outputs_omits_hidden_paths_except_dependencies(tmp_path):
    environment = CandidateEnvironment(tmp_path / "project", tmp_path / "tree", tmp_path / "state")
    environment.record_build_outputs([".env", ".gemini/hook", "node_modules", "out"])
    (environment.tree / "node_modules").mkdir(parents=True)
    assert environment.list_build_outputs([".env", ".gemini/", "node_modules"]) == [
        "node_modules",
        "out",
    ]


def test_setup_outputs_are_relocated_when_run_is_moved(project, tmp_path):
    project.commit_files(
        {"calc.py": ADD} | build_setup_config("mkdir -p env/bin && pwd > env/bin/activate")
    )
    write_panel_script(
        project,
        """
        read = find_runnable_bugs

        def verify(task):
            send_signal(str(read_text("env/bin/activate").strip() == os.getcwd()))
            return confirm_bugs(task)
        """,
    )
    old_directory, new_directory = tmp_path / "old", tmp_path / "new"
    scope_options = ("calc.py", "--no-coverage")
    project.run_relook(
        *PANEL, *scope_options, "--rundir", old_directory, "--budget", "calls=3", expect=3
    )
    assert (len(project.list_calls("probe")), list_signals(project)) == (1, [])
    project.run_relook(
        "resume", old_directory.rename(new_directory), "--budget", "calls=99", expect=0
    )
    assert list_signals(project) == ["True"]


def test_verifier_never_gets_tree_without_setup(project):
    project.commit_files(create_large_files(4, ADD) | build_setup_config("touch created"))
    write_panel_script(
        project,
        """
        read = find_runnable_bugs

        def verify(task):
            send_signal(str(os.path.exists("created")))
            return confirm_bugs(task)
        """,
    )
    project.run_relook(*PANEL, "--no-coverage", "--budget", "calls=9", expect=3)
    resume_options = ("--reproductions", 4, "--workers", 8, "--budget", "calls=99")
    assert (
        "--reproductions stays 1"
        in project.run_relook(*PANEL, "--no-coverage", *resume_options, expect=0).stderr
    )
    assert list_signals(project) == ["True"]


def test_panel_allows_as_many_reproductions_as_trees_with_setup(project, tmp_path):
    project.commit_files(create_large_files(4, ADD) | build_setup_config("true"))
    write_panel_script(project, "read = find_runnable_bugs")
    arguments = (*PANEL, "--no-coverage", "--rundir", tmp_path / "run", "--reproductions")
    project.run_relook(*(argument for argument in arguments if argument != "--go"), 1, expect=0)
    for reproduction_count, call_budget in [(3, 1), (1, 2), (3, 3)]:
        assert (
            "stays"
            not in project.run_relook(
                *arguments, reproduction_count, f"--budget=calls={call_budget}", expect=3
            ).stderr
        )
    assert "stays 3" in project.run_relook(*arguments, 4, "--budget=calls=99", expect=0).stderr


def test_resume_retry_repeats_failed_setup(project):
    project.commit_files(
        create_large_files(2, ADD)
        | build_setup_config(f"test -e {project.agent_directory}/fixed && touch created")
    )
    write_panel_script(
        project,
        """
        def read(task):
            if "part1.py" in task["files"] and not os.path.exists(f"{AGENT_DIRECTORY}/fixed"):
                return {"blocked": "No access"}
            return find_runnable_bugs(task)

        def verify(task):
            send_signal(f"{task['candidates'][0]['file']} {os.path.exists('created')}")
            return confirm_bugs(task)
        """,
    )
    assert "`setup` failed" in project.run_relook(*PANEL, "--no-coverage", expect=1).stdout
    (project.agent_directory / "fixed").touch()
    assert "`setup` failed" not in project.run_relook("resume", "--retry", expect=0).stdout
    assert list_signals(project) == ["part0.py False", "part1.py True"]


def test_eval_worker_gets_setup_outputs_of_same_commit(project):
    agent_script = """
        def evals(task):
            return {"evals": [{"id": "sum", "command": "grep -q 'a + b' node_modules/built.py"}]}
    """
    setup_command = "cp add.py node_modules/built.py && echo refreshed >> uv.lock"
    prepare_project(
        project,
        agent_script,
        PROJECT_FILES
        | {"uv.lock": "", "node_modules/tracked": ""}
        | build_setup_config(setup_command),
    )
    project.run_relook(*LOOP_COMMAND, "--autonomous", expect=0)
    assert len(project.list_calls("run")) == 2


def test_usability_tester_gets_setup_outputs(project):
    agent_script = """
        default_newcomer = newcomer

        def newcomer(task):
            send_signal(str("a + b" in read_text("built.py")))
            return default_newcomer(task)
    """
    prepare_project(
        project,
        USER_FACING_SCRIPT + agent_script,
        PROJECT_FILES | build_setup_config("cp add.py built.py"),
    )
    project.run_relook(*LOOP_COMMAND, "--autonomous", "--check", "sh check.sh", expect=0)
    assert list_signals(project) == ["True"]


def test_usability_test_reports_bug_when_change_breaks_setup(project):
    agent_script = """
        def evals(task):
            return {"evals": [{"id": "sum", "rubric": "add() adds"}]}
    """
    prepare_project(
        project,
        USER_FACING_SCRIPT + agent_script,
        PROJECT_FILES | build_setup_config("grep -q 'a - b' add.py"),
    )
    project.run_relook(*LOOP_COMMAND, "--autonomous", "--budget", "rounds=1", expect=1)
    assert not project.list_calls("newcomer")
    assert "The setup command fails" in project.run_relook("report").stdout


def test_eval_worker_is_not_launched_when_setup_fails(project):
    prepare_project(project, files=PROJECT_FILES | build_setup_config("grep -q 'a + b' add.py"))
    project.run_relook(*LOOP_COMMAND, "--autonomous", expect=0)
    assert len(project.list_calls("run")) == 1  # Not on the original code.


def test_worker_eval_fails_when_change_breaks_setup(project):
    prepare_project(project, files=PROJECT_FILES | build_setup_config("grep -q 'a - b' add.py"))
    project.run_relook(*LOOP_COMMAND, "--autonomous", "--budget", "rounds=1", expect=1)
    (grade,) = project.get_report()["evals"]
    assert grade["status"] == "failed"
    assert "setup failed" in grade["evidence"]


def test_check_keeps_build_when_setup_only_updates_lock_file(project):
    setup_command = "cp add.py built.py && echo refreshed >> uv.lock"
    prepare_project(
        project, files=PROJECT_FILES | {"uv.lock": ""} | build_setup_config(setup_command)
    )
    project.run_relook(*ONLY_LOOP_COMMAND, "--check", "grep -q 'a + b' built.py", expect=0)


@pytest.mark.parametrize("checked_by", ["relook", "a worker"])
def test_eval_fails_when_setup_built_from_modified_source(project, checked_by):
    agent_script = """
        def evals(task):
            return {"evals": [{"id": "sum", "command": "grep -q 'a + b' built.py"}]}

        def build(task):
            write_text("notes.txt", "Done.")
            return {"summary": "Done."}
    """
    prepare_project(
        project,
        agent_script,
        PROJECT_FILES | build_setup_config("echo 'a + b' > add.py && cp add.py built.py"),
    )
    check = ("--only-loop", "--check", "grep -q 'a + b' built.py") if checked_by == "relook" else ()
    project.run_relook(*LOOP_COMMAND, "--autonomous", *check, "--budget", "rounds=1", expect=1)
    assert [grade["status"] for grade in project.get_report()["evals"]] == ["failed"]


def test_check_fails_when_earlier_check_built_from_its_own_edits(project):
    prepare_project(
        project,
        "def build(task):\n    return {'summary': 'Done.'}",
        PROJECT_FILES | build_setup_config("touch built"),
    )
    checks = ("--check", "echo 'a + b' | tee add.py built", "--check", "grep -q 'a + b' built")
    project.run_relook(*ONLY_LOOP_COMMAND, *checks, "--budget", "rounds=1", expect=1)
    assert [grade["status"] for grade in project.get_report()["evals"]] == ["failed", "failed"]


@pytest.mark.parametrize(("source", "exit_code"), [("a + b", 0), ("a - b", 1)])
def test_copied_module_is_rebuilt_for_each_commit(project, source, exit_code):
    agent_script = f"""
        def build(task):
            write_text("calc.in", "{source}  # Built.")
            return {{"summary": "Done."}}
    """
    rule = {"Makefile": "calc.py: calc.in\n\tcp calc.in calc.py\n", "calc.in": "a * b"}
    prepare_project(
        project,
        agent_script,
        PROJECT_FILES | rule | {".gitignore": "calc.py"} | build_setup_config("make"),
    )
    project.write_files({"calc.py": "a - b" if exit_code == 0 else "a + b"})
    project.run_relook(
        *ONLY_LOOP_COMMAND,
        "--check",
        "grep 'a + b' calc.py",
        "--budget",
        "rounds=1",
        expect=exit_code,
    )


def test_invalidated_module_is_not_replaced_with_user_copy(project):
    setup_command = "echo 'a + b' | tee add.py calc.py"
    project.create_change(
        {"add.py": "a * b"},
        {".gitignore": "calc.py\n_version.py"} | build_setup_config(setup_command),
    )
    project.write_files({"calc.py": "a + b", "_version.py": ""})
    checks = ("--check", "grep 'a + b' calc.py", "--check", "cat _version.py")
    project.run_relook(*FIX, *checks, expect=1)
    assert [check["status"] for check in project.get_report()["checks"]] == [
        "passed",
        "failed",
        "passed",
    ]


def test_tracked_module_is_never_removed(project):
    project.create_change({"calc.py": "tracked"}, build_setup_config("echo rewritten > calc.py"))
    project.run_git("switch", "-q", "main")
    project.write_files({".git/info/exclude": "calc.py", "calc.py": "the user's"})
    project.run_relook(*FIX, "feature", "--check", "grep tracked calc.py", expect=0)


def test_module_is_preserved_when_built_before_check_modified_source(project):
    project.create_change(
        {"add.py": "a * b"}, {".gitignore": "calc.py"} | build_setup_config("echo new > calc.py")
    )
    project.write_files({"calc.py": "old"})
    project.run_relook(*FIX, "--check", "echo >> add.py", "--check", "grep new calc.py", expect=1)
    assert project.get_report()["checks"][-1]["status"] == "passed"


@pytest.mark.parametrize(
    ("last_check", "exit_code"), [("true", 0), ("rm calc.in; echo rewritten > calc.py; exit 1", 1)]
)
def test_module_matches_commit_in_each_round_when_make_uses_stamp_file(
    project, last_check, exit_code
):
    agent_script = """
        def build(task):
            write_text("calc.in", "new")
            write_text("round", str(task["round"]))
            return {"summary": "Done."}
    """
    rule = ".venv/stamp: calc.in\n\tmkdir -p .venv && cp calc.in calc.py && touch $@\n"
    files = {"Makefile": rule, "calc.in": "old", ".gitignore": "calc.py\n.venv"}
    prepare_project(project, agent_script, PROJECT_FILES | files | build_setup_config("make"))
    project.write_files({"calc.py": "old"})
    checks = ("--check", "grep new calc.py && grep 2 round", "--check", last_check)
    project.run_relook(*ONLY_LOOP_COMMAND, *checks, "--budget", "rounds=2", expect=exit_code)
    assert project.get_report()["evals"][0]["status"] == "passed"


def test_editor_gets_invalidated_module_and_does_not_commit_it(project):
    project.create_change({"add.py": ADD})
    project.write_files({"gen/.gitignore": "*", "gen/conf.py": "the user's"})
    project.write_script("""
        def fix(task):
            send_signal(read_text("gen/conf.py"))
            write_text("gen/conf.py", "built again")
            return repair_bugs(task)
    """)
    deleting_check = "grep 'a + b' add.py || { rm README.md; echo built > gen/conf.py; }"
    project.run_relook(*FIX, "--check", deleting_check, "--check", "true", expect=0)
    assert list_signals(project) == ["the user's"]
    assert (
        project.run_git("diff", "--name-only", "HEAD", project.get_status()["branch"]) == "add.py"
    )


def test_verifier_gets_copied_module_older_than_source(project):
    project.commit_files({".gitignore": "built.py", "calc.py": ADD})
    project.write_files({"built.py": "old"})
    write_panel_script(
        project,
        """
        read = find_runnable_bugs

        def verify(task):
            send_signal(str(os.path.getmtime("built.py") < os.path.getmtime("calc.py")))
            return confirm_bugs(task)
        """,
    )
    project.run_relook(*PANEL, "--no-coverage", expect=0)
    assert list_signals(project) == ["True"]


@pytest.mark.parametrize("gitignore", ["", "[z-a]\n!\n"])
def test_commit_excludes_build_outputs_and_dependencies(project, gitignore):
    agent_script = """
        def build(task):
            send_signal(str(os.path.exists("venv/tool.py")))
            write_text("gen/conf.py", "built again")
            return fix_operator()
    """
    prepare_project(
        project,
        agent_script,
        PROJECT_FILES
        | {"venv/.gitkeep": "", ".gitignore": gitignore}
        | build_setup_config(">venv/tool.py"),
    )
    project.write_files({"gen/.gitignore": "*", "gen/conf.py": "the user's"})
    project.run_relook(*ONLY_LOOP_COMMAND, "--check", "grep 'a + b' add.py", expect=0)
    assert list_signals(project) == ["True"]
    assert (
        project.run_git("diff", "--name-only", "main", project.get_status()["branch"]) == "add.py"
    )


def test_commit_includes_edit_when_path_resembles_dependency(project):
    agent_script = """
        def build(task):
            write_text(".gitignore", "ignored.py")
            for path in ("venv/new.py", "written.py", "ignored.py"):
                write_text(path, "edited")
            return fix_operator()
    """
    modules = ("written.py", "untouched.py", "ignored.py")
    files = {"venv/__init__.py": "", ".gitignore": "\n".join(modules)}
    prepare_project(project, agent_script, PROJECT_FILES | files | build_setup_config("true"))
    project.write_files(dict.fromkeys(modules, "the user's"))
    project.run_relook(
        *ONLY_LOOP_COMMAND, "--check", "grep 'a + b' add.py && grep edited written.py", expect=0
    )
    branch = project.get_status()["branch"]
    added_paths = project.run_git("diff", "--name-only", "--diff-filter=A", "main", branch)
    assert added_paths.split() == ["venv/new.py", "written.py"]


def test_editor_gets_ignored_setup_outputs_and_loses_no_edit(project):
    agent_script = """
        def build(task):
            outputs = ["dist/app.js", "gen/a_pb2.py", "stamp", "uv.lock"]
            send_signal(" ".join(map(os.path.basename, filter(os.path.exists, outputs))))
            write_text(".gitignore", read_text(".gitignore").replace("stamp", ""))
            for path in ("dist/app.d.ts", "gen/new.py", "stamp", "uv.lock"):
                write_text(path, "edited")
            return fix_operator()
    """
    setup_command = "mkdir -p dist gen && touch dist/app.js gen/a_pb2.py stamp uv.lock"
    ignored = "dist/*\n!dist/*.d.ts\n*_pb2.py\nstamp\n"
    prepare_project(
        project,
        agent_script,
        PROJECT_FILES | {".gitignore": ignored} | build_setup_config(setup_command),
    )
    project.run_relook(*LOOP_COMMAND, "--autonomous", expect=0)
    assert list_signals(project) == ["app.js a_pb2.py stamp"]
    added_paths = project.run_git(
        "diff", "--name-only", "--diff-filter=A", "main", project.get_status()["branch"]
    )
    assert added_paths.split() == [
        "dist/app.d.ts",
        "evals/sum.sh",
        "gen/new.py",
        "stamp",
        "uv.lock",
    ]


def test_ultimate_author_gets_setup_outputs(project):
    agent_script = """
        default_implement = implement

        def implement(task):
            send_signal(str(os.path.exists(".venv/created")))
            return default_implement(task)
    """
    set_up_project(
        project, agent_script, build_setup_config("mkdir -p .venv && touch .venv/created")
    )
    project.run_relook(*ULTIMATE_WITH_CHECK, expect=0)
    assert list_signals(project) == ["True"]


def test_gate_fixer_gets_setup_outputs(project):
    project.commit_files(build_setup_config("mkdir -p .venv && touch .venv/created"))
    project.create_change({"add.py": ADD}).write_script(
        """
        default_fix = fix

        def fix(task):
            send_signal(str(os.path.exists(".venv/created")))
            return default_fix(task)
        """
    )
    project.run_relook(*WITH_FIXER, expect=0)
    assert list_signals(project) == ["True"]
