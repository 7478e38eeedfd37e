"""The scripts that a check reaches are found, and the code under test is not among them."""

import json

import pytest

from relook.adapters.git.tree_target import pin_tree
from relook.workflows.editing.check_scripts import find_check_scripts, list_isolated_commands
from relook.workflows.editing.graders.script_finder import ScriptFinder
from tests.workflows.review.test_scope import create_context

SCRIPT = "ops/gate.sh"
RUN_SCRIPT = f"sh {SCRIPT}"


def find_scripts(command, files):
    files = {SCRIPT: "grep -q OK one.py\n", "one.py": "", **files}
    return ScriptFinder(files, files.__getitem__).find_scripts([command])


def format_manifest(**scripts):
    return json.dumps({"scripts": scripts})


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("make check", {"Makefile": f"check: unit\nunit:\n\t@{RUN_SCRIPT}\n"}),
        ("make -j 2", {"Makefile": "DIR := ops\nall:\n\t$(SHELL) $(DIR)/gate.sh\n"}),
        ("make a", {"Makefile": "include b.mk\na:\n\t$(MAKE) b\n", "b.mk": f"b: ; {RUN_SCRIPT}"}),
        ("make -C ops check", {"ops/Makefile": "check:\n\t./gate.sh\n"}),
        ("just check", {"justfile": f"check:\n    {RUN_SCRIPT}\n"}),
        ("npm test", {"package.json": format_manifest(test="npm run a", a=RUN_SCRIPT)}),
        ("yarn test", {"package.json": format_manifest(test="true", pretest=RUN_SCRIPT)}),
        ("pnpm -r test", {"ops/package.json": format_manifest(test="bash gate.sh")}),
        ("node --run test", {"package.json": format_manifest(test=RUN_SCRIPT)}),
        ("tox -e py", {"tox.ini": "[testenv]\ncommands = sh {toxinidir}/ops/gate.sh {posargs}\n"}),
        ("python -m tox", {"tox.toml": f"[env_run_base]\ncommands = [['sh', '{SCRIPT}']]\n"}),
        ("uv run nox", {"noxfile.py": f"session.run('sh', '{SCRIPT}')\n"}),
        ("poe check", {"pyproject.toml": f"[tool.poe.tasks]\ncheck = '{RUN_SCRIPT}'\n"}),
        ("pre-commit run -a", {".pre-commit-config.yaml": f"  - entry: {RUN_SCRIPT}\n"}),
        ("./run", {"run": f"#!/bin/sh\nif ! timeout 5 {RUN_SCRIPT}; then exit 1; fi\n"}),
        ("sh ops/all.sh", {"ops/all.sh": '. "$(dirname "$0")/gate.sh"\n'}),
        ("sh all.sh", {"all.sh": 'for file in ops/*.sh; do sh "$file"; done\n'}),
        ("sh all.sh", {"all.sh": f"{RUN_SCRIPT} > log || exit 1\n"}),
        ("python all.py", {"all.py": f"subprocess.run(['sh', '{SCRIPT}'], check=True)\n"}),
        ("cd ./ops || exit; sh gate.sh", {}),
        ("cd ./ops && sh gate.sh", {}),
        ("cd './a b' && sh all.sh", {"a b/all.sh": "sh ../ops/gate.sh\n"}),
        ("cd ./ops && make check", {"ops/Makefile": "check:\n\tsh gate.sh\n"}),
        ("make", {"Makefile": f"check:\n\t{RUN_SCRIPT} > out.txt\n\trm out.txt\n"}),
        ("sh all.sh", {"all.sh": f"{RUN_SCRIPT} < cases.txt\n", "cases.txt": ""}),
        (f"bash -c '{RUN_SCRIPT} && true'", {}),
    ],
)
def test_find_scripts_follows_task_runners_and_scripts(command, files):
    assert find_scripts(command, files) == {SCRIPT, *files}


@pytest.mark.parametrize(
    "recipe",
    [
        "python app.py | diff - expected",
        "python app.py > actual",
        'test "$$(python app.py)" = 3',
        "python src/main.py",
        "ruff check app.py",
        f"{RUN_SCRIPT} > actual; diff actual expected",
    ],
)
def test_find_scripts_omits_code_under_test_and_other_targets(recipe):
    makefile = f"check:\n\t{recipe}\ndeploy:\n\t{RUN_SCRIPT}\n"
    files = {"Makefile": makefile, "app.py": "", "src/main.py": ""}
    assert find_scripts("make check", files) == {"Makefile"}


def test_find_scripts_includes_directory_that_test_runner_is_given():
    files = {"checks/sums.py": "", "app/main.py": ""}
    assert find_scripts("python -m pytest --cov app checks/", files) == {"checks/sums.py"}


def test_find_scripts_follows_imports_of_tooling_only():
    files = {"tools/all.py": "import app\nimport rules\n", "tools/rules.py": "", "app.py": ""}
    assert find_scripts("python tools/all.py", files) == {"tools/all.py", "tools/rules.py"}


@pytest.mark.parametrize(
    ("source", "expected_paths"),
    [
        ("import one\nopen('sums.json')", {"sums.json"}),
        ("import one\nopen('sums.json', 'w')", set()),
        ("validate('sums.json', 'cases.json')", {"cases.json"}),
    ],
)
def test_find_scripts_includes_test_data_that_script_reads(source, expected_paths):
    files = {"check.py": source, "sums.json": "", "cases.json": ""}
    assert find_scripts("python check.py", files) == {"check.py", *expected_paths}


@pytest.mark.parametrize(
    ("runner", "text"),
    [
        ("run.sh", 'for name in $(ls rules); do python "rules/$name"; done'),
        ("run.sh", 'for file in rules/*; do "$file" || exit 1; done'),
        ("run.sh", "find rules -type f -exec python {} ';'"),
        ("run.sh", "ls rules/* | xargs -n1 python"),
        ("run.sh", "python $(ls rules/*)"),
        ("run.sh", "run-parts rules"),
        ("run.py", "for name in NAMES:\n    importlib.import_module(f'rules.{name}')"),
        ("run.py", "for path in glob('rules/*'):\n    subprocess.run([sys.executable, path])"),
        ("run.js", "for (const name of readdirSync('rules')) require(`./rules/${name}`)"),
    ],
)
def test_find_scripts_includes_candidates_when_path_is_computed(runner, text):
    files = {runner: text, "rules/sum.py": "", "src/rules/a.py": "", "shop/cart.py": ""}
    assert find_scripts(f"./{runner}", files) == {runner, "rules/sum.py", SCRIPT}


@pytest.mark.parametrize(
    ("runner", "text"),
    [
        ("run.sh", '$PYTHON -m pytest "$@"; sh "$ROOT/absent.sh"; echo $STATUS'),
        ("run.py", "subprocess.run([sys.executable, '-m', 'pytest'], check=True)"),
        ("run.py", "subprocess.run(['python3', 'one.py', argument])"),
        ("run.sh", 'for file in ops/*.js; do node --check "$file"; done'),
        ("run.js", "const fs = require('fs')"),
    ],
)
def test_find_scripts_omits_candidates_when_paths_are_literal(runner, text):
    assert find_scripts(f"./{runner}", {runner: text}) == {runner}


def test_check_scripts_include_test_helpers_and_isolated_commands(project):
    project.commit_files(
        {
            "Makefile": "check:\n\tpython3 -I -m unittest\n\tpython3 -m pytest\n",
            "test_sum.py": "import helpers, checker, sum\n",
            "helpers.py": "def assert_sum(value):\n    assert value == 3\n",
            "checker.py": "def is_valid(value):\n    return value > 0\n",
            "sum.py": "assert True\n",
        }
    )
    target = pin_tree(project.directory / "staging", project.root)
    arguments = (create_context(project, target), target.head, ["make check"])
    assert find_check_scripts(*arguments) == {"Makefile", "helpers.py"}
    assert list_isolated_commands(*arguments) == ["python3 -I -m unittest"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python one.py | diff - a.txt", {"a.txt"}),
        ("python one.py > out.txt && cmp out.txt a.txt", {"a.txt"}),
        ("diff a.txt b.txt", set()),
    ],
)
def test_find_scripts_includes_file_that_output_is_compared_with(command, expected):
    assert find_scripts(command, {"a.txt": "", "b.txt": ""}) == expected
