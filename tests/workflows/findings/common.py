"""A source file, and findings about it."""

from relook.workflows.findings.model import Finding

SOURCE_LINES = """\
def first(items):
    if not items:
        return None

    return items[1]


def last(items):
    if len(items) < 2:
        return None
    return items[-1]
""".splitlines()

DEFAULT_FIELDS = frozendict(file="a.py", severity="major", consequence="Wrong", failure="It is off")


def make_finding(line_start, line_end, quote, **overrides):
    fields = DEFAULT_FIELDS | overrides
    return Finding(line_start=line_start, line_end=line_end, quote=quote, **fields)
