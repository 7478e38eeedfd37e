import pytest

from relook.workflows.findings.reproducers import Reproducer, ReproductionOutcome

ASSERTION = "assert add(2, 1) == 3, 'wrong sum'"


def make_reproducer(*paths, **overrides):
    files = [{"path": path, "content": f"import add\n{ASSERTION}\n"} for path in paths]
    fields = {"files": files, "command": "python test.py", "expected_failure": "wrong sum"}
    return Reproducer.model_validate(fields | overrides)


@pytest.mark.parametrize(
    ("exit_code", "output", "expected"),
    [
        (0, "wrong sum", ReproductionOutcome.PASSED),
        (1, f"    {ASSERTION}\nAssertionError: wrong sum", ReproductionOutcome.REPRODUCED),
        (1, f">   {ASSERTION}\nE   NameError: add", ReproductionOutcome.FAILED_OTHERWISE),
        (1, "wrong sum\nImportError: No module named add", ReproductionOutcome.FAILED_OTHERWISE),
        (None, "wrong sum", ReproductionOutcome.FAILED_OTHERWISE),
        (127, "sh: python: not found\nwrong sum", ReproductionOutcome.NOT_RUN),
    ],
)
def test_classify_run_accepts_only_claimed_failure(exit_code, output, expected):
    assert make_reproducer("test.py").classify_run(exit_code, output) == expected


@pytest.mark.parametrize(
    "reproducer",
    [
        *map(make_reproducer, ["../test.py", "/test.py", ".GIT/config", "", "a\nb", "a" * 300]),
        make_reproducer("tests", "tests/test.py"),
        make_reproducer("test.py", "./test.py"),
        make_reproducer(command="a\0"),
        make_reproducer(command="#" * 40_000),
        make_reproducer(expected_failure=" "),
    ],
)
def test_find_error_rejects_invalid_reproducer(reproducer):
    assert reproducer.find_error()


def test_find_error_accepts_files_in_one_directory():
    assert make_reproducer("./tests/test_a.py", "tests/data.json").find_error() is None
