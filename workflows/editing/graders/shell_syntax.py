"""Reads shell text statically. Only variables with literal values are expanded."""

import re
from collections.abc import Iterable, Sequence

# The words that can precede a program: an interpreter, a wrapper, a keyword, an option, a number
# or a variable assignment.
COMMAND_PREFIX = re.compile(
    r"(?:.*/)?(?:(?:ba|da|z|k)?sh|python[\d.]*|node|ruby|perl|php|lua|deno|tsx|ts-node|pwsh|go|awk"
    r"|env|exec|uvx?|poetry|pipenv|bundle|npx|cross-env|coverage|timeout|time|nice|xargs|xvfb-run"
    r"|command|eval|run|source|\.|if|then|elif|else|while|until|do|!|<|\{|pipefail)"
    r"|-.*|\d+[smh]?|\w+=.*|\$\{?\w+(?::-\w+)?\}?|\$\(\w+\)?|\{\{?\w+\}\}?"
)
_ASSIGNMENT = re.compile(r"^\s*(?:export +|readonly +)?(\w+) *[:?+]?= *(.+)$", re.MULTILINE)
_VARIABLE = re.compile(r"\$\((\w+)\)|\$\{(\w+)\}|\$(\w+)|\{\{ *\.?(\w+) *\}\}")
_DEFAULT_VALUE = re.compile(r"\$\{\w+:?[-=]([^{}]*)\}")
# An expression that gives a directory, such as `$(dirname "$0")`, `$ROOT` or `{toxinidir}`.
DIRECTORY_EXPRESSION = re.compile(
    r"""(?:\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\$?\{[^{}]*\}|\$\w+)["']?/"""
)
COMMAND_SUBSTITUTION = re.compile(r"\$\(([^()]* [^()]*)\)|`([^`]*)`")
PIPELINE_SEPARATOR = re.compile(r"&&|\|\||[;\n]")
OUTPUT_REDIRECTION = re.compile(r"(?<![2>])>+ *(?!/dev/null|\S*log\b)([^\s&>]+)")
_NON_ASSERTING_COMMAND = re.compile(r"[\s@({]*(?:rm|cat|tail|head|echo)\b[^|]*")
LOG_FILTER = re.compile(r"\s*(?:tee|tail)\b")
STRING_LITERAL = re.compile(r"""(["'`])([^\n]+?)\1""")


def is_output_tested(command: str, pipelines: Iterable[str]) -> bool:
    """Return whether one of `pipelines` tests the file that `command` redirects its output to."""
    if not (redirection := OUTPUT_REDIRECTION.search(command)):
        return False
    output_path = redirection[1].strip("'\")")
    reference = re.compile(rf"(?<![\w.-]){re.escape(output_path)}(?![\w.-])")
    return any(
        reference.search(OUTPUT_REDIRECTION.sub("", pipeline))
        for pipeline in pipelines
        if not _NON_ASSERTING_COMMAND.fullmatch(pipeline)
    )


def get_option(arguments: Sequence[str], *names: str) -> str:
    """Return the value of the first option in `arguments` with one of `names`, or ""."""
    match = re.search(rf"(?:^| )(?:{'|'.join(names)})[ =]?(\S+)", " ".join(arguments))
    return match[1] if match else ""


def expand_variables(text: str) -> str:
    """Replace each variable that `text` assigns with its value. Nesting is followed 3 deep."""
    values: dict[str, str] = {}
    for name, value in _ASSIGNMENT.findall(text):
        values[name] = value.strip("\"' ")[:1000]
    for _ in range(3):
        text = _VARIABLE.sub(lambda match: values.get("".join(match.groups("")), match[0]), text)
        text = _DEFAULT_VALUE.sub(r"\1", text)
        if len(text) > 1 << 20:
            break
    return text
