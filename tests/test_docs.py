"""Checks that the README and the docs agree with the code, and that their examples work."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import relook
from relook.adapters.providers.agent_cli import AgentCliProvider
from relook.adapters.providers.registry import BUILT_IN_PROVIDERS
from relook.application.mode_registry import list_built_in_modes
from relook.application.modes import load_request_type
from relook.cli.main import COMMANDS
from tests.generate_docs import REFERENCE_DIRECTORY, generate_pages

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
TUTORIAL = ROOT / "docs" / "tutorial.md"
API_REFERENCE = REFERENCE_DIRECTORY / "python-api.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
SOURCE_DIRECTORIES = ("relook", "workflows", "adapters", "migrations", "engine")


def parse_page(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def list_code_blocks(page, language):
    return [token.content for token in parse_page(page) if token.info == language]


def list_local_links(page):
    """Return the absolute path and the anchor (or "") of each relative link and image."""
    inline_tokens = [child for token in parse_page(page) for child in token.children or ()]
    urls = filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline_tokens))
    parts = (url.partition("#") for url in urls if not url.startswith("https:"))
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    tokens = parse_page(page)
    headings = (tokens[i + 1].content for i, tag in enumerate(tokens) if tag.type == "heading_open")
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def list_source_error_codes():
    """Return the strings in the source's `code=` arguments, `code` variables and code tables."""
    codes = set()
    for path in (path for name in SOURCE_DIRECTORIES for path in (ROOT / name).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.keyword("code", value) | ast.Assign([ast.Name("code")], value):
                    codes.update(list_string_literals(value))
                case ast.Assign([ast.Tuple([*_, ast.Name("code")])], ast.Tuple([*_, value])):
                    codes.update(list_string_literals(value))
                case ast.Assign([ast.Name(name)], table) if name.endswith("ERROR_CODES"):
                    codes.update(list_string_literals(table))
    return codes


def list_string_literals(expression):
    """Return the strings in a literal, in a conditional's branches or in a mapping's values."""
    match expression:
        case ast.Constant(str(text)):
            return [text]
        case ast.IfExp(_, if_true, if_false):
            return list_string_literals(if_true) + list_string_literals(if_false)
        case ast.Call(ast.Name("frozendict"), [ast.Dict(_, values)]):
            return [text for value in values for text in list_string_literals(value)]
    return []


def read_api_section(heading):
    """Return the text of the API reference from the level-2 `heading` to the next one."""
    return API_REFERENCE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def run_program(project, argv, cwd):
    """Run `argv` in the environment of `project`, require exit code 0, and return its stdout."""
    result = subprocess.run(
        argv, cwd=cwd, env=project.env, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_generated_sections_are_current():
    stale_names = [path.name for path, text in generate_pages().items() if path.read_text() != text]
    assert stale_names == [], "run `.venv/bin/python -m tests.generate_docs`"


@pytest.mark.parametrize("mode_name", list_built_in_modes())
def test_graph_command_prints_documented_diagram(project, mode_name):
    diagrams = list_code_blocks(REFERENCE_DIRECTORY / "modes" / f"{mode_name}.md", "mermaid")
    assert diagrams == [project.run_relook("graph", mode_name, expect=0).stdout]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve(page):
    for path, anchor in list_local_links(page):
        assert path.exists()
        if anchor:
            assert anchor in list_anchors(path)


def test_readme_links_to_every_page():
    assert set(PAGES) - {path for path, _ in list_local_links(README)} == {README}


def test_pages_name_only_existing_commands():
    text = "\n".join(page.read_text() for page in PAGES)
    code = "\n".join(re.findall(r"```(?:sh|console)\n.*?```|`[^`\n]+`", text, re.DOTALL))
    command_names = re.findall(r"(?:`|^|\$ )relook ([a-z][a-z-]+)", code, re.MULTILINE)
    assert set(command_names) == {*COMMANDS, "compat"}  # The how-to's plug-in adds `compat`.


def test_error_reference_lists_each_source_code_once():
    text = (REFERENCE_DIRECTORY / "errors.md").read_text()
    documented_codes = re.findall(r"^\| `([a-z0-9-]+)` \|", text, re.MULTILINE)
    assert set(documented_codes) == list_source_error_codes()
    assert len(documented_codes) == len(set(documented_codes))


def test_provider_reference_has_tested_versions():
    text = (REFERENCE_DIRECTORY / "providers.md").read_text()
    expected_versions = {
        name: provider_type.tested_version
        for name, provider_type in BUILT_IN_PROVIDERS.items()
        if issubclass(provider_type, AgentCliProvider)
    }
    assert dict(re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", text, re.MULTILINE)) == expected_versions


@pytest.mark.slow
def test_tutorial_commands_apply_documented_fix(project):
    script = "".join(list_code_blocks(TUTORIAL, "sh"))
    (expected_diff,) = list_code_blocks(TUTORIAL, "diff")
    assert expected_diff in run_program(project, ["sh", "-ec", script], project.directory)
    assert expected_diff in project.run_git("-C", project.directory / "shop", "show")


def test_api_example_prints_documented_output(project):
    run_program(project, ["sh", "-ec", list_code_blocks(TUTORIAL, "sh")[0]], project.directory)
    repository = project.directory / "shop"
    (example,) = list_code_blocks(API_REFERENCE, "python")
    output = run_program(project, [sys.executable, "-c", example], repository)
    assert [output] == list_code_blocks(API_REFERENCE, "text")
    assert '== "SAVE10"' in (repository / "discounts.py").read_text()


def test_api_reference_lists_each_export():
    # An export has either a heading or the first cell of a table row.
    pattern = r"^(?:## (?=Client|RunHandle)|\| `)([A-Z]\w+)(?:`|$)"
    documented_names = re.findall(pattern, API_REFERENCE.read_text(), re.MULTILINE)
    assert sorted(documented_names) == sorted(relook.__all__)


@pytest.mark.parametrize("class_name", ["Client", "RunHandle"])
def test_api_reference_lists_each_public_method_with_its_parameters(class_name):
    rows = re.findall(r"^\| `(\w+)\((.*?)\)` \|", read_api_section(class_name), re.MULTILINE)
    documented_parameters = {name: re.findall(r"(?:^|[ *])(\w+)", text) for name, text in rows}
    assert documented_parameters == {
        name: list(inspect.signature(method).parameters)[1:]
        for name, method in inspect.getmembers(getattr(relook, class_name), inspect.isfunction)
        if not name.startswith("_")
    }


@pytest.mark.parametrize("mode_name", list_built_in_modes())
def test_api_reference_lists_each_run_option(mode_name):
    pattern = rf"^\| (?:Every mode|`{mode_name}`) \|(.*)"
    cells = re.findall(pattern, read_api_section("Client"), re.MULTILINE)
    documented_names = re.findall(r"`(\w+)`", "".join(cells))
    assert set(documented_names) == load_request_type(mode_name).options_type.model_fields.keys()
