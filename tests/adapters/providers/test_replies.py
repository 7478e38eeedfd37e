"""Tests of `parse_last_json_object`."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relook.adapters.providers.replies import (
    MAX_REPLY_BYTES,
    parse_last_json_object,
    parse_partial_reply,
)
from relook.engine.failures import Failure, Kind
from tests.adapters.providers.support import deterministic_settings, json_values

json_objects = st.dictionaries(st.text(), json_values, min_size=1, max_size=3)
prose = st.text('a é\n`"\\}[]:')


def assert_bad_reply(text):
    """Assert that parsing `text` fails with `BAD_REPLY`, and return the failure's detail."""
    with pytest.raises(Failure) as error:
        parse_last_json_object(text)
    assert error.value.kind is Kind.BAD_REPLY
    return error.value.detail


def test_parser_ignores_prose_and_code_fences():
    reply = {"findings": [{"direction": 'Write:\n```python\nx = {"a": "}"\n```'}]}
    text = f'Use {{x}}: {{"a": 1}}\n```json\n{json.dumps(reply)}\n```\nNot {{}} or {{"a", "b"}}.'
    assert parse_last_json_object(text) == reply


@deterministic_settings
@given(prose, json_objects, json_objects, st.sampled_from([None, 2]), prose)
def test_parser_returns_last_object(prefix, earlier_object, reply, indent, suffix):
    text = f"{prefix}{json.dumps(earlier_object)}\n{json.dumps(reply, indent=indent)}{suffix}"
    assert parse_last_json_object(text) == reply


@pytest.mark.parametrize("indent", [None, 2])
def test_parser_returns_no_nested_or_earlier_object_when_last_is_truncated(indent):
    reply_text = json.dumps(
        {"findings": [{"quote": 'a "}" \\', "n": {"x": 1}}], "b": 1}, indent=indent
    )
    for length in range(1, len(reply_text)):
        assert "truncated" in assert_bad_reply('{"findings": []}\n' + reply_text[:length])


@pytest.mark.parametrize("malformed_text", ['{"a": {"b": 1} 2}', '{"a": NaN}', r'{"a": "\ud800"}'])
def test_parser_returns_no_earlier_object_when_last_is_malformed(malformed_text):
    assert "not valid JSON" in assert_bad_reply('{"findings": []} ' + malformed_text)


def test_parser_rejects_reply_over_size_limit():
    text = json.dumps({"a": "é" * (MAX_REPLY_BYTES // 2)}, ensure_ascii=False)
    assert "8 MiB" in assert_bad_reply(text)


@pytest.mark.parametrize(
    "fragment",
    ["{", "{ ", "{a:", "{/*", "{'a':", '{"', '{"a":', '{"a":x}', '{"a"}', '{"\\', "["],
)
def test_parser_terminates_on_pathological_input(fragment):
    """A quadratic search would exceed the suite's timeout."""
    assert_bad_reply(fragment * 50_000)


def test_parser_rejects_deep_nesting():
    assert_bad_reply('{"a":' * 5000 + "1" + "}" * 5000)


@deterministic_settings
@given(st.text('{}[]":,\\ a1\n\ud800'))
def test_parser_returns_object_or_raises_failure_for_any_text(text):
    with suppress(Failure):
        assert isinstance(parse_last_json_object(text), dict)


@pytest.mark.parametrize(
    "text",
    [
        '{"findings": ["a\nb",], "blocked": null,}',
        '{"findings": ["a\\nb"], // it\'s a "}\n"blocked": /* } */ null}',
        '{ // The review.\n"findings": ["a\\nb"], "blocked": null}',
        "{'findings': ['a\\nb'], 'blocked': None}",
        '{findings: ["a\\nb"], blocked: null}',
    ],
)
def test_parser_repairs_harmless_syntax_error(text):
    expected_reply = {"findings": ["a\nb"], "blocked": None}
    assert parse_last_json_object(text) == expected_reply
    assert parse_last_json_object(f'{{"findings": []}}\n{text}\nNot {{a: 1}}.') == expected_reply


def test_parser_repair_preserves_string_content():
    reply = parse_last_json_object(r"""{"quote": " None // \d+\\d \u00e9 ```json [/**/] ",}""")
    assert reply == {"quote": r" None // \d+\d é ```json [/**/] "}


def test_parser_ignores_unclosed_code_before_reply():
    assert parse_last_json_object('See `{ key: 1,`\n{"blocked": null}') == {"blocked": None}


@pytest.mark.parametrize(
    "text",
    [
        '{"findings": [...]}',
        '{"findings": [/* 3 omitted */]}',
        '{"findings": [{"a": 1}}',
        '{"findings": [{"a": 1}], "findings": [],}',
        '{"findings": , "blocked": null}',
    ],
)
def test_parser_rejects_repair_that_could_lose_findings(text):
    assert_bad_reply(text)


@pytest.mark.parametrize("prefix", ["", '{"findings": []}\n'])
@pytest.mark.parametrize("first_key", ['"blocked"', "'blocked'", "blocked"])
def test_parser_repairs_no_truncated_reply(prefix, first_key):
    text = f'{{{first_key}: null, "findings": [{{"quote": "a\n}}",}},],}}'
    assert parse_last_json_object(text)["findings"]
    for length in range(len(first_key) + 2, len(text)):
        assert_bad_reply(prefix + text[:length])


@pytest.mark.parametrize(
    ("titles_by_reply", "expected_titles"),
    [(["a", ""], "a"), (["", "a"], "a"), (["a", "ab"], "ab"), (["a", "b", ""], "ab")],
)
def test_parser_merges_findings_of_earlier_replies(titles_by_reply, expected_titles):
    def build_reply(titles):
        return {"findings": [{"title": title} for title in titles], "finding_count": len(titles)}

    text = "\nOr: ".join(json.dumps(build_reply(titles)) for titles in titles_by_reply)
    assert parse_last_json_object(text) == build_reply(expected_titles)
    assert parse_last_json_object(text + ' Try {"x": 1}.') == build_reply(expected_titles)


def test_parser_rejects_empty_reply_after_malformed_findings():
    assert_bad_reply('{"findings": [{"a": 1 2}]} or {"findings": []}')


@pytest.mark.parametrize("last_object", [{"summary": "final"}, {"severity": "major"}])
def test_parser_returns_last_object_when_it_is_reply_content(last_object):
    text = '{"summary": "draft", "blocked": null}' + json.dumps(last_object)
    assert parse_last_json_object(text) == last_object


def test_parse_partial_reply_returns_only_complete_findings():
    text = '{"findings": [{"a": "}"}, {"b": 1 2}, {"c": 1,}, {"d": {"e": 1}, "f'
    assert parse_partial_reply(text) == {"findings": [{"a": "}"}, {"c": 1}]}
    assert parse_partial_reply('{"findings": [{' * 10_000) is None
