import click

from relook.cli.finding_view import MAX_SOURCE_LINE_COUNT, format_finding
from relook.workflows.reporting.model import ReportedFinding
from tests.workflows.findings.common import make_finding

WIDTH = 60
ERASE_SCREEN = "\x1b[2J"


def test_format_finding_escapes_and_bounds_untrusted_text():
    text = f"{ERASE_SCREEN} word\n" * 500
    finding = make_finding(
        95,
        594,
        f"{'x' * 500}\n{text}",
        file=f"a\n{ERASE_SCREEN}.py",
        consequence=text,
        failure=text,
    )
    reported = ReportedFinding(**dict(finding), id="F1", status="unverified")

    output = format_finding(reported, WIDTH)

    assert ERASE_SCREEN not in output
    lines = click.unstyle(output).split("\n")
    assert lines[0].startswith("a\\n\\x1b[2J.py:95: major")
    assert max(map(len, lines)) <= WIDTH
    line_numbers = [int(line.partition("|")[0]) for line in lines if "|" in line]
    assert line_numbers == list(range(95, 95 + MAX_SOURCE_LINE_COUNT))
    assert len(lines) < 70
