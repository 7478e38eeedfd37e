"""`python -m tests.generate_docs` updates the parts of the docs that are derived from the code.

A generated section is the text between `<!-- generated: NAME -->` and `<!-- end generated -->`.
"""

import inspect
import re
from pathlib import Path

import click

from relook.application.mode_registry import list_built_in_modes, load_mode
from relook.cli.main import main

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "docs" / "reference"
SECTION_PATTERN = re.compile(r"(<!-- generated: \w+ -->\n).*?(<!-- end generated -->)", re.DOTALL)
SUMMARY_LENGTH = 200


def generate_pages():
    """Return the expected text of each page that has a generated section, by path."""
    sections = {REFERENCE_DIRECTORY / "cli.md": render_cli_reference()}
    for mode_name in list_built_in_modes():
        diagram = load_mode(mode_name).graph.mermaid()
        sections[REFERENCE_DIRECTORY / "modes" / f"{mode_name}.md"] = f"```mermaid\n{diagram}\n```"
    return {path: replace_section(path, section) for path, section in sections.items()}


def replace_section(path, section):
    """Return the text of the page at `path`, with `section` as its generated section."""
    text, section_count = SECTION_PATTERN.subn(
        lambda match: f"{match[1]}\n{section}\n\n{match[2]}", path.read_text()
    )
    assert section_count == 1, f"{path} has {section_count} generated sections, expected 1"
    return text


def render_cli_reference():
    """Return an index of the commands, the options that all modes share, and each command."""
    contexts = list(iterate_commands(click.Context(main, info_name="relook")))
    mode_contexts = [context for context in contexts if context.info_name in list_built_in_modes()]
    first_rows, *other_rows = map(list_option_rows, mode_contexts)
    common_rows = [row for row in first_rows if all(row in rows for rows in other_rows)]

    index_rows = [format_index_row(context) for context in contexts]
    blocks = [
        format_table(("Command", "Purpose"), index_rows),
        "## Options of every mode",
        format_table(("Option", "Meaning"), common_rows),
    ]
    for context in contexts:
        blocks += render_command(context, common_rows if context in mode_contexts else [])
    return "\n\n".join(blocks)


def iterate_commands(group_context):
    """Yield a click context for each command below `group_context`, except for groups."""
    group = group_context.command
    for name in group.list_commands(group_context):
        command = group.get_command(group_context, name)
        context = click.Context(command, info_name=name, parent=group_context)
        if isinstance(command, click.Group):
            yield from iterate_commands(context)
        else:
            yield context


def render_command(context, common_rows):
    """Return the Markdown blocks of a command's section, without the options in `common_rows`."""
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    blocks = [f"## {context.command_path}", f"```text\n{usage}\n```"]
    blocks += map(format_paragraph, inspect.cleandoc(command.help).split("\n\n"))
    if rows := [row for row in list_option_rows(context) if row not in common_rows]:
        blocks.append(format_table(("Option", "Meaning"), rows))
    if common_rows:
        blocks.append("It also takes the [options of every mode](#options-of-every-mode).")
    return blocks


def list_option_rows(context):
    """Return the syntax and the help text of each visible option of the command in `context`."""
    options = [option for option in context.command.params if isinstance(option, click.Option)]
    records = filter(None, (option.get_help_record(context) for option in options))
    return [(f"`{syntax}`", escape_markdown(help_text)) for syntax, help_text in records]


def format_index_row(context):
    anchor = context.command_path.replace(" ", "-")
    summary = context.command.get_short_help_str(SUMMARY_LENGTH)
    return f"[`{context.command_path}`](#{anchor})", escape_markdown(summary)


def format_paragraph(paragraph):
    """Convert one paragraph of a command's help to Markdown."""
    if paragraph.startswith("\b\n"):  # click's marker for preformatted text.
        return f"```text\n{paragraph.removeprefix('\b\n')}\n```"
    if paragraph.startswith("Example: "):
        return f"Example: `{' '.join(paragraph.removeprefix('Example: ').split())}`"
    return escape_markdown(paragraph)


def escape_markdown(text):
    """Escape the characters that would start emphasis or HTML, except inside code spans."""
    return re.sub(r"(`[^`]*`)|[*<]", lambda match: match[1] or f"\\{match[0]}", text)


def format_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    escaped_lines = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in escaped_lines)


if __name__ == "__main__":
    for page_path, page_text in generate_pages().items():
        page_path.write_text(page_text)
