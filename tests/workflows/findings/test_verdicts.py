import pytest

from relook.adapters.providers.base import ExecutedCommand
from relook.workflows.findings.model import Finding
from relook.workflows.findings.shell_commands import is_read_only_command
from relook.workflows.findings.verdicts import VerdictClaim, grade_verdict

TEST_COMMAND = "python -m pytest -k 'a b'"
TEST_ARGV = ["python", "-m", "pytest", "-k", "a b"]


def grade_claim(status, argv, stream, failure="Always", must_run=True, command=None, quote="code"):
    """`stream` has (command, exit code, output) for each event, or is None for no event stream."""
    evidence = {"argv": argv, "exit_status": 1, "output": "as claimed"} if argv else None
    finding = Finding(
        file="a.py",
        line_start=1,
        line_end=1,
        quote=quote,
        severity="major",
        consequence="Wrong",
        failure=failure,
        reproduction={"argv": ["run"]},
    )
    executed = None if stream is None else [ExecutedCommand(*event) for event in stream]
    claim = VerdictClaim(candidate="c1", status=status, evidence=evidence, command=command)
    return grade_verdict(claim, finding, executed, must_run=must_run)


@pytest.mark.parametrize("argv", [TEST_ARGV, [TEST_COMMAND], ["bash", "-lc", TEST_COMMAND]])
def test_grade_verdict_takes_evidence_from_event_stream(argv):
    stream = [(f"cd src && {TEST_COMMAND} 2>&1 | tail", 2, "as observed")]
    verdict = grade_claim("reproduced", argv, stream)
    assert (verdict.status, verdict.basis) == ("reproduced", "run")
    assert (verdict.evidence.exit_status, verdict.evidence.output) == (2, "as observed")


@pytest.mark.parametrize("status", ["reproduced", "confirmed_by_reading", "refuted"])
@pytest.mark.parametrize("stream", [[], [("ls", 0, "")], [(f"echo {TEST_COMMAND}", 0, "")]])
def test_grade_verdict_is_unanswered_when_required_run_is_missing(status, stream):
    verdict = grade_claim(status, TEST_ARGV, stream)
    assert (verdict.status, verdict.answered) == ("unresolved", False)
    assert verdict.unresolved_reason == "needs_a_run"


def test_grade_verdict_accepts_reading_when_no_run_is_required():
    verdict = grade_claim("confirmed_by_reading", TEST_ARGV, [], must_run=False)
    assert (verdict.status, verdict.basis) == ("confirmed_by_reading", "read")


def test_grade_verdict_is_self_reported_without_event_stream():
    assert grade_claim("reproduced", TEST_ARGV, None).basis == "self-reported"


@pytest.mark.parametrize(
    ("command", "stream", "expected"),
    [
        (TEST_COMMAND, [(TEST_COMMAND, 1, "")], ("reproduced", "run")),
        (TEST_COMMAND, None, ("reproduced", "self-reported")),
        ("rg add", None, ("confirmed_by_reading", "read")),
    ],
)
def test_grade_verdict_accepts_command_key_as_evidence(command, stream, expected):
    verdict = grade_claim("reproduced", None, stream, command=command)
    assert (verdict.status, verdict.basis) == expected
    assert verdict.evidence.command == command


def test_grade_verdict_treats_search_as_reading():
    verdict = grade_claim("reproduced", ["rg", "add"], [("rg add", 0, "a.py:1")])
    assert (verdict.status, verdict.evidence.run_kind) == ("confirmed_by_reading", "documentary")


@pytest.mark.parametrize("must_run", [True, False])
@pytest.mark.parametrize("status", ["reproduced", "refuted"])
@pytest.mark.parametrize(
    "result",
    [
        (127, "sh: 1: python: not found"),
        (1, "No module named x"),
        (1, "PermissionError: [Errno 1] Operation not permitted"),
        (1, "mkdir /home/a/.cache/go-build: read-only file system"),
    ],
)
def test_grade_verdict_is_unresolved_when_environment_fails(status, result, must_run):
    verdict = grade_claim(status, TEST_ARGV, [(TEST_COMMAND, *result)], must_run=must_run)
    assert verdict.status == "unresolved"
    assert verdict.unresolved_reason == "blocked_by_the_environment"


def test_grade_verdict_accepts_missing_module_when_it_is_the_defect():
    stream = [(TEST_COMMAND, 1, "No module named x")]
    verdict = grade_claim("reproduced", TEST_ARGV, stream, failure="No module named x")
    assert verdict.status == "reproduced"


@pytest.mark.parametrize(
    ("output", "quote", "failure"),
    [
        ("No module named 'shop.utilz'", "from .utilz import round", "Startup crashes"),
        ("/usr/bin/python: No module named shop.cli", "shop.cli:main", "Startup crashes"),
        ("No module named 'reqests'", "import reqests", "The import is a typo"),
        ("No module named 'yaml'", "import yaml", "The project does not declare this dependency"),
        ("No module named 'imp'", "import imp", "It raises ModuleNotFoundError"),
        ("Error: Cannot find module './utilz'", "require('./utilz')", "Startup crashes"),
        ("Cannot find module '/t/utilz.js' imported from /t/a.js", "import './utilz.js'", "Crash"),
        ("Cannot find package 'lodsh' imported from /t/a.js", "import 'lodsh'", "No such package"),
        ("a.go:3:8: package shop/utilz is not in std (/go/src/shop/utilz)", "code", "No build"),
        ("a.go:3:8: no required module provides package a.io/x; to add it:", "code", "No build"),
        ("cannot find module providing package a.io/x: 404", '"a.io/x"', "A misspelled import"),
        ("error[E0432]: unresolved import `crate::utilz`", "code", "No build"),
        ("error[E0583]: file not found for module `utilz`", "mod utilz;", "No build"),
        ("error[E0463]: can't find crate for `rand`", "extern crate rand;", "An undeclared crate"),
    ],
)
def test_grade_verdict_accepts_broken_import(output, quote, failure):
    stream = [(TEST_COMMAND, 1, output)]
    assert grade_claim("reproduced", TEST_ARGV, stream, failure, quote=quote).status == "reproduced"


@pytest.mark.parametrize(
    ("output", "quote", "failure"),
    [
        ("No module named 'pandas'", "import pandas", "The CSV import drops rows with pandas"),
        ("No module named 'pandas'", "import reqests", "No module named 'reqests'"),
        ("No module named 'shop._native'", "return a - b", "It subtracts"),
        ("/usr/bin/python: No module named pytest", "import reqests", "The import is a typo"),
        ("Error: Cannot find module 'express'", "express()", "express gets no error handler"),
        ("Error: Cannot find module './dist/main'", "return a - b", "It subtracts"),
        ("Cannot find module '/t/node_modules/a/util.js'", "util.run()", "It subtracts"),
        ("Cannot find package 'vitest' imported from /t/a.js", "import 'lodsh'", "No such package"),
        ("a.go:3:8: module lookup disabled by GOPROXY=off", "return a - b", "It subtracts"),
        ('a.go:3:8: a.io/x@v1.0.0: Get "https://a.io/x.zip": EOF', '"a.io/x"', "It subtracts"),
        ("cannot find module providing package a.io/x: 404", '"a.io/x"', "It subtracts"),
        ("error: no matching package named `serde` found", "serde::from(a)", "It panics"),
        ("error: failed to download `serde v1.0.0`", "use serde;", "It panics"),
        ("error[E0463]: can't find crate for `core`", "a - b", "It subtracts"),
    ],
)
def test_grade_verdict_is_unresolved_when_dependency_is_not_installed(output, quote, failure):
    verdict = grade_claim(
        "reproduced", TEST_ARGV, [(TEST_COMMAND, 1, output)], failure, quote=quote
    )
    assert verdict.unresolved_reason == "blocked_by_the_environment"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd src && grep -rn 'a | python' . 2>&1 | head", True),
        ("bash -c 'sed -n 1,5p a.py'", True),
        ("find . -name '*.py' | xargs grep add", True),
        ("grep 'unclosed", True),
        ("cat input | python a.py", False),
        ("ls\n./run.sh", False),
        ("echo $(python a.py)", False),
    ],
)
def test_is_read_only_command_tells_searches_from_runs(command, expected):
    assert is_read_only_command(command) is expected
