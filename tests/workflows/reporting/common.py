"""Helpers that create reports, and inspect them with a parser or a browser."""

import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.workflows.modes.panel.common import ADD, PANEL, write_panel_script

INJECTION_TEXT = (
    '"></pre><script>alert(1)</script>\n```\n[x](1) {0} <img src=x> \x1b]0;title\x07 &amp;'
)
INJECTION_FILE_NAME = "<img src=x onerror=alert(1)> #%\x1b[2J`.py"


def build_injection_script(role):
    """Return a script in which `role` puts `INJECTION_TEXT` in each text field of its findings."""
    return f"""
        def {role}(task):
            reply = find_bugs(task)
            for finding in reply["findings"]:
                field_names = ["consequence", "failure", "direction", "defect_class"]
                finding |= dict.fromkeys(field_names, {INJECTION_TEXT!r})
            return reply
    """


def run_panel(project, files=None, extra_script="", expect=0):
    project.commit_files(files or {"add.py": ADD})
    write_panel_script(project, extra_script)
    project.run_relook(*PANEL, expect=expect)


def render_format(project, format_name, *arguments):
    return project.run_relook("report", *arguments, "--format", format_name, expect=0).stdout


def require_program(name):
    return shutil.which(name) or pytest.fail(f"install {name} to run this test")


class Page(HTMLParser):
    """The start tags and the text of an HTML document."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def list_attribute_values(self, tag, attribute="class"):
        return [attrs.get(attribute) for name, attrs in self.tags if name == tag]


def open_report(page, project):
    """Load the `report.html` that the latest run has stored in the browser tab `page`."""
    page.goto(Path(project.get_status()["rundir"], "report.html").as_uri())
