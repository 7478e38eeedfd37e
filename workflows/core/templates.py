"""Renders the prompt templates, which are in a `prompts` directory beside their jobs."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import jinja2

from relook.workflows.core.text import wrap_in_code_fence

_TEMPLATE_REFERENCE = re.compile(r'{%-? *(?:extends|include|import|from) "([^"]+)"')


def _format_as_data(value: object, language: str = "text") -> str:
    """Fence `value`. Untrusted text enters a prompt only through this filter, named `data`."""
    if isinstance(value, str):
        return wrap_in_code_fence(value, language)
    return wrap_in_code_fence(json.dumps(value, ensure_ascii=False), "json")


TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters["data"] = _format_as_data


def render_prompt(template: str, task: Mapping[str, object]) -> str:
    return TEMPLATES.get_template(template).render(task)


def read_template_sources(template: str) -> list[str]:
    """Return the source of `template`, and of each template that it extends or includes."""
    assert TEMPLATES.loader
    source, _, _ = TEMPLATES.loader.get_source(TEMPLATES, template)
    references = _TEMPLATE_REFERENCE.findall(source)
    return [source, *[*read_template_sources(name) for name in references]]
