import json

import pytest

from relook.adapters.git.notebooks import compare_notebooks
from relook.workflows.findings.location import FindingLocator
from relook.workflows.findings.model import Finding
from relook.workflows.findings.removals import ChangedLines
from tests.workflows.review.test_file_context import create_context

OLD_CELLS = ['name = "é"\n\ncheck(name)\nprint(name)', "rate = 1"]
NEW_CELLS = ["import os", 'name = "é"\n\nprint(name)', 'rate = len("a\\b")\nos.exit()']


def format_notebook(sources, output="", is_split=True, **options):
    cells = [
        {
            "cell_type": "code",
            "metadata": {"source": "METADATA"},
            "outputs": [{"text": [output]}],
            "source": source.splitlines(keepends=True) if is_split else source,
        }
        for source in sources
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, **{"indent": 1, **options})


@pytest.mark.parametrize(
    "options", [{}, {"ensure_ascii": False}, {"is_split": False}, {"indent": None}]
)
def test_notebook_diff_shows_cells_and_findings_name_json_lines(project, options):
    old_text = format_notebook(OLD_CELLS, **options)
    new_text = format_notebook(NEW_CELLS, "OUTPUT" * 400_000, **options)
    project.create_change({"a.ipynb": new_text}, base={"a.ipynb": old_text})
    context = create_context(project)
    target = context.config.target

    patch = context.get_patches(target.base, target.head)["a.ipynb"]
    changes = [line for line in patch.split("\n")[2:] if line.startswith(("+", "-"))]
    assert changes == [
        "+import os",
        "-check(name)",
        "-rate = 1",
        '+rate = len("a\\b")',
        "+os.exit()",
    ]
    assert "OUTPUT" not in patch
    assert "METADATA" not in patch

    def find_line(text, code):
        return text[: text.index(code)].count("\n") + 1

    changed_lines = ChangedLines.from_patch(patch)
    added_code, removed_code = ("import os", "rate = len", "os.exit"), ("check(", "rate = 1")
    assert changed_lines.added == {find_line(new_text, code) for code in added_code}
    assert set(changed_lines.removed) == {find_line(old_text, code) for code in removed_code}

    fields = dict.fromkeys(("consequence", "failure", "direction", "defect_class"), "text")
    fields |= {"file": "a.ipynb", "line_start": 1, "line_end": 1, "severity": "major"}
    for quote, code in ((NEW_CELLS[2], "rate = len"), (NEW_CELLS[1], "name = ")):
        locator = FindingLocator(context, target.head, target.base)
        ((finding, location),) = locator.locate_all([Finding(**fields, quote=quote)])
        assert location.quote_check != "not-found"
        assert finding.line_start == find_line(new_text, code)


def test_compare_notebooks_has_no_hunk_when_only_outputs_change():
    old_content, new_content = (format_notebook(OLD_CELLS, text).encode() for text in "12")
    assert "@@" not in compare_notebooks(old_content, new_content)
    assert "+rate = 1" in compare_notebooks(b"", b"\xef\xbb\xbf" + new_content)


@pytest.mark.parametrize(
    "content", [b"{", b"[]", b'{"worksheets": []}', b"\xff", b'{"cells": [1]}']
)
def test_compare_notebooks_returns_none_when_content_is_not_a_notebook(content):
    assert compare_notebooks(b"", content) is None
