"""The command and the files that the tests of `review` share."""

REVIEW = ("review", "--reviewer", "alpha")
WRONG_ADD = "def add(a, b):\n    return a - b\n"
CORRECT_ADD = "def add(a, b):\n    return a + b\n"
WRONG_MULTIPLY = "def multiply(a, b):\n    return a / b\n"


def get_statuses(report):
    """Return the status of each finding of a JSON `report`, by `file:line`."""
    return {f"{item['file']}:{item['line_start']}": item["status"] for item in report["findings"]}
