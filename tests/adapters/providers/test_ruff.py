"""Tests of the `ruff` provider and its worker."""

import json
import re
import subprocess

import pytest
from ruff import find_ruff_bin

from relook.adapters.providers.ruff_worker import rules
from relook.adapters.providers.ruff_worker.roles import run_task
from relook.adapters.providers.ruff_worker.violations import TARGET_VERSION
from tests.adapters.providers.support import build_provider, run_attempt

MODERN_SOURCE = """\
lazy import json
lazy from os import path

type Alias[T = int] = ExceptionGroup
rows = [{"key": 1}]
print([*row for row in rows], {*row for row in rows}, {**row for row in rows})
print((*row for row in rows), t"{json} {path}", f"{"nested"}")
print(frozendict(), sentinel("MISSING"), ImportCycleError, PythonFinalizationError)
match len(rows):
    case +1:
        pass
try:
    pass
except* KeyError, ValueError:
    pass
"""


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def review_file(path):
    findings = run_task("review", {"files": [path]})["findings"]
    return [finding | {"id": f"f{index}"} for index, finding in enumerate(findings)]


def test_review_reads_every_regular_file_and_ignores_repository_config(tree, directory):
    (tree / "ruff.toml").write_text('force-exclude = true\nexclude = ["*"]\n')
    (tree / ".gitignore").write_text("*\n")
    (tree / "json.py").write_text("raise SystemExit('the repository shadowed a module')\n")
    (tree / "-a.py").write_text("import os\nif os.name is 'nt':\n    pass\n")
    (tree / "link.py").symlink_to("-a.py")
    task = {"files": ["-a.py", "json.py", "link.py", "absent.py"]}

    output = run_attempt(build_provider("ruff"), directory, tree, "review", task)

    assert output.reply["examined"] == ["-a.py", "json.py"]
    assert output.reply["findings"] == [
        {
            "file": "-a.py",
            "line_start": 2,
            "line_end": 2,
            "quote": "if os.name is 'nt':",
            "severity": "major",
            "consequence": rules.CONSEQUENCES["F632"],
            "failure": "Use `==` to compare constant literals",
            "direction": "Replace `is` with `==`",
            "defect_class": "F632",
            "reproduction": None,
        }
    ]
    assert (output.usage.cost_usd, output.usage.input_tokens) == (0, 0)


@pytest.mark.parametrize(
    ("source", "quote"),
    [
        (b"def f(:\n  pass\n", "def f(:"),
        (b"x = (1,\n\n", "x = (1,"),
        (b"\n\n\n'\xe9'", "'\ufffd'"),
        (b"def f():\n    lazy import json\n", "    lazy import json"),
        (b"lazy from os import *\n", "lazy from os import *"),
        (b"x = [**y for y in [{}]]\n", "x = [**y for y in [{}]]"),
    ],
)
def test_review_reports_one_blocker_when_file_cannot_be_compiled(tree, source, quote):
    (tree / "a.py").write_bytes(source)
    (finding,) = review_file("a.py")
    assert (finding["defect_class"], finding["severity"]) == ("invalid-syntax", "blocker")
    assert finding["quote"] == quote


@pytest.mark.parametrize("requires_python", [None, ">=3.9", ">=3.15"])
def test_review_accepts_syntax_and_builtins_up_to_python_3_15(tree, requires_python):
    compile(MODERN_SOURCE, "a.py", "exec")
    (tree / "a.py").write_text(MODERN_SOURCE)
    if requires_python:
        (tree / "pyproject.toml").write_text(f'[project]\nrequires-python = "{requires_python}"\n')
    assert review_file("a.py") == []


def test_review_reports_bug_in_python_3_15_file(tree):
    (tree / "a.py").write_text("lazy import json\nprint(json, undefined_name)\n")
    assert [finding["defect_class"] for finding in review_file("a.py")] == ["F821"]


def test_target_version_is_newest_that_ruff_supports():
    help_text = subprocess.check_output([find_ruff_bin(), "check", "--help"], text=True)
    newest_minor_version = max(map(int, re.findall(r"\bpy3(\d+)\b", help_text)))
    assert f"py3{newest_minor_version}" == TARGET_VERSION


def test_review_ignores_style_issues(tree):
    (tree / "a.py").write_text("import os\nx = f'a'\n")
    assert review_file("a.py") == []


def test_consequences_cover_every_selected_rule():
    assert all(
        code.startswith(tuple(rules.CONSEQUENCES)) for code in rules.SELECTED_RULES if code != "F6"
    )


def test_verify_reruns_rule(tree):
    (tree / "a.py").write_text("x = 1\nprint(x is 1)\n")
    (finding,) = review_file("a.py")
    wrong_rule = finding | {"defect_class": "F821"}
    model_written = finding | {"defect_class": "F5 is logic"}
    verdicts = run_task("verify", {"candidates": [finding, wrong_rule, model_written]})["verdicts"]
    statuses = [verdict["status"] for verdict in verdicts]
    assert statuses == ["confirmed_by_reading", "refuted", "unresolved"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("x = 'é😀' is 'a'\r\n\x0c\r\ny = 'é' is 'b' or x is 'c'", "utf-8-sig"),
        ("# coding: latin-1\nx = 'é' is 'a'\r", "latin-1"),
    ],
)
def test_fix_preserves_encoding_and_line_endings(tree, text, encoding):
    (tree / "a.py").write_bytes(text.encode(encoding))
    run_task("fix", {"findings": review_file("a.py")})
    assert (tree / "a.py").read_bytes() == text.replace(" is ", " == ").encode(encoding)


def test_fix_locates_finding_when_lines_have_moved(tree):
    source = "x = 1\na = x is 1\nb = x is 2\n"
    (tree / "a.py").write_text(source)
    second_finding = review_file("a.py")[1]
    (tree / "a.py").write_text(f"\n{source}")  # The first finding moves to the line of the second.
    run_task("fix", {"findings": [second_finding]})
    assert (tree / "a.py").read_text() == "\nx = 1\na = x is 1\nb = x == 2\n"


def test_fix_repairs_two_rules_on_one_line(tree):
    (tree / "a.py").write_text("if id is 1: raise NotImplemented\n")
    run_task("fix", {"findings": review_file("a.py")})
    assert (tree / "a.py").read_text() == "if id == 1: raise NotImplementedError\n"


def test_fix_skips_edit_that_would_hide_bug(tree):
    source = "print('{}'.format(1, 2))\n"
    (tree / "a.py").write_text(source)
    assert "F523" in run_task("fix", {"findings": review_file("a.py")})["summary"]
    assert (tree / "a.py").read_text() == source


def test_worker_blocks_unsupported_role():
    assert "`build`" in run_task("build", {})["blocked"]


def test_get_skip_reason_reports_only_non_python_files():
    assert build_provider("ruff").get_skip_reason("a.js")
    assert not build_provider("ruff").get_skip_reason("a.py")


def test_is_enabled_agrees_with_ruff_on_preview_rules():
    argv = [find_ruff_bin(), "rule", "--all", "--output-format=json"]
    all_rules = json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)
    preview_codes = [rule["code"] or "" for rule in all_rules if rule["preview"]]
    assert preview_codes
    assert not list(filter(rules.is_enabled, preview_codes))
