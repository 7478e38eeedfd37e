"""The command line and the source files that tests of the `fix` mode share."""

FIX = ("fix", "--reviewer", "alpha", "--fixer", "beta")

# The scripted provider finds one defect in each of the first two, and none in the third.
ADD = "def add(a, b):\n    return a - b\n"
MULTIPLY = "def multiply(a, b):\n    return a / b\n"
SOUND = "def identity(a):\n    return a\n"

# Each of two fixes adds a marker file, and the check allows only one. The retry removes the second.
INCOMPATIBLE_FIXES_CHECK = "test $(ls | grep -c marker) -lt 2"
INCOMPATIBLE_FIXES_SCRIPT = """
    def fix(task):
        path = task["findings"][0]["file"]
        if task["broke"]:
            os.remove(f"{path}.marker")
        elif path in ("add.py", "multiply.py"):
            write_text(f"{path}.marker", "x\\n")
        return repair_bugs(task)
"""

# The verifier supplies a reproducer for each finding in a file with the code `ADD`.
REPRODUCER_SCRIPT = """
    def make_reproducer(path):
        module = path.removesuffix(".py")
        test = f"from {module} import add\\nassert add(2, 1) == 3, 'wrong sum'\\n"
        return {
            "files": [{"path": f"tests/check_{module}.py", "content": test}],
            "command": f"python -S -m tests.check_{module}",
            "expected_failure": "wrong sum",
        }

    def confirm_with_reproducers(task):
        reply = confirm_bugs(task)
        for candidate, verdict in zip(task["candidates"], reply["verdicts"]):
            if "a - b" in candidate["quote"]:
                verdict["reproducer"] = make_reproducer(candidate["file"])
        return reply

    verify = confirm_with_reproducers
"""


def make_partition_files(file_count, code=SOUND):
    """Return `file_count` files, each so large that it needs a partition of its own."""
    return {f"part{index}.py": code + "# filler\n" * 1200 for index in range(file_count)}


def get_finding_statuses(project):
    """Return the status of each finding in the latest run's report, by id."""
    return {finding["id"]: finding["status"] for finding in project.get_report()["findings"]}
