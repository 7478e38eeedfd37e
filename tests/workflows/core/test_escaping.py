from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from relook.workflows.core.text import escape_control_characters, format_code_span, format_one_line
from relook.workflows.reporting.markdown import render_block
from relook.workflows.reporting.model import Bullets, Table, Verbatim
from tests.workflows.modes.fix.common import ADD, FIX

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP_FRAGMENTS = [*"`*_[]()<>|#-+=!&\\~\n .:a1", "```", "<b>", "](x)", "\x1b[2J", "1. ", "    "]
MARKUP_TEXTS = st.lists(st.sampled_from(MARKUP_FRAGMENTS)).map("".join)
INJECTION_TEXT = "<script>alert(1)</script>\n```\n# [x](y) \x1b]0;title\x07\nSigned-off-by: Nobody"


def parse_token_types(markdown):
    """Return the types of the block tokens, and those of inline_types tokens that are markup."""
    tokens = PARSER.parse(markdown)
    inline_types = {child.type for token in tokens for child in token.children or ()}
    return [token.type for token in tokens], inline_types - {"text", "code_inline"}


@given(MARKUP_TEXTS)
@example("`a``b` <b>")
def test_render_block_structure_does_not_depend_on_text(text):
    for make_block in (
        lambda text: f"{text} end",
        lambda text: Verbatim(text=text),
        lambda text: Bullets(items=[f"{text} end"]),
        lambda text: Table(head=["a", "b"], rows=[[text, "end"]]),
    ):
        expected = parse_token_types(render_block(make_block("plain")))
        assert parse_token_types(render_block(make_block(text))) == expected


@given(MARKUP_TEXTS.filter(str.strip))
@example("`a` | b\\|c")
def test_render_block_preserves_content_of_code_span(code):
    text = f"Run {format_code_span(code)} first"
    for block in (text, Table(head=["a", "b"], rows=[[text, "end"]])):
        children = [*(token.children or ()) for token in PARSER.parse(render_block(block))]
        spans = [child.content for child in children if child.type == "code_inline"]
        assert spans == [format_one_line(code)]


def test_untrusted_finding_is_escaped_in_terminal_report_and_commit(project):
    project.create_change({"<img src=x>\x1b[2J`.py": ADD})
    project.write_script(f"""
        def review(task):
            reply = find_bugs(task)
            for finding in reply["findings"]:
                field_names = ["consequence", "failure", "direction"]
                finding |= dict.fromkeys(field_names, {INJECTION_TEXT!r})
            return reply

        def fix(task):
            return repair_bugs(task) | {{"summary": {INJECTION_TEXT!r}}}
    """)
    result = project.run_relook(*FIX, expect=0)
    branch, report = project.get_status()["branch"], project.run_relook("report").stdout
    for text in (
        result.stdout,
        result.stderr,
        report,
        project.run_git("log", "-1", "--format=%B", branch),
    ):
        assert escape_control_characters(text) == text
    block_types, inline_types = parse_token_types(report)
    assert ("html_block" in block_types, inline_types) == (False, set())
    assert project.run_git("log", "-1", "--format=%(trailers)", branch) == ""
