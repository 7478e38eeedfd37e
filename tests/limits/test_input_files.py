"""Files that users write, with the encodings that editors produce and with common mistakes."""

import errno
import os
from pathlib import Path

import pytest

from relook.application.settings import ReviewConfig, Settings, UserConfig, load_user_config
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.input_files import (
    MESSAGES_BY_ERROR_TYPE,
    ROOT_KEY_NAME,
    parse_json,
    parse_toml,
    read_text,
    read_text_argument,
)
from relook.workflows.modes.loop.evals import EvalSuite

EVAL_TOML = "[[eval]]\nid = 'a'\ncommand = 'true'\n"


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tasks").mkdir()
    os.mkfifo("pipe")


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_read_text_strips_bom_and_normalizes_line_endings(bom, line_ending):
    file = Path("task")
    file.write_bytes(f"{bom}café{line_ending}two{line_ending}".encode())
    assert read_text(file) == "café\ntwo\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("text", ["café", "plain\0"])
def test_read_text_argument_rejects_file_that_is_not_utf8_text(encoding, text):
    Path("task").write_bytes(text.encode(encoding))
    with pytest.raises(InvalidRequestError, match="UTF-8") as raised:
        read_text_argument("task", "the task")
    assert raised.value.code == "invalid-encoding"


@pytest.mark.parametrize(
    ("name", "expected_code", "expected_pattern"),
    [
        ("tasks", "file-unreadable", f"tasks: {os.strerror(errno.EISDIR)}"),
        ("pipe", "not-a-file", "^pipe "),
        ("absent", "file-unreadable", f"absent: {os.strerror(errno.ENOENT)}"),
    ],
)
def test_load_user_config_rejects_path_that_is_not_regular_file(
    name, expected_code, expected_pattern
):
    with pytest.raises(InvalidRequestError, match=expected_pattern) as raised:
        load_user_config(Path(name))
    assert raised.value.code == expected_code


@pytest.mark.parametrize(
    ("argument", "expected_code"),
    [
        ("tasks", "not-a-file"),
        ("pipe", "not-a-file"),
        ("TASK.MD", "file-not-found"),
        ("tasks/first", "file-not-found"),
        ("./first", "file-not-found"),
        ("", "empty-input"),
    ],
)
def test_read_text_argument_rejects_unreadable_path_or_empty_text(argument, expected_code):
    with pytest.raises(InvalidRequestError) as raised:
        read_text_argument(argument, "the task")
    assert raised.value.code == expected_code


@pytest.mark.parametrize(
    "text",
    ["Update README.md", "tasks/a.py is slow", "ISO/IEC", "https://a.example/b.md", "x" * 999],
)
def test_read_text_argument_returns_literal_text_unchanged(text):
    assert read_text_argument(text, "the task") == text


@pytest.mark.parametrize(
    ("text", "expected_code", "expected_pattern"),
    [
        ('{"dod": ["false"], "dod": null}', "invalid-syntax", "JSON: .*'dod'"),
        ('{"gate": {"half": "\\ud800"}}', "invalid-syntax", "JSON: "),
        ('{"dod": ["a"],\n}', "invalid-syntax", "JSON: .*line 2"),
        ("[" * 5000, "invalid-syntax", "JSON: "),
        ('{"dod": []}', "invalid-value", r"dod: .*\b1\b.*\b0$"),
    ],
    ids=range(5),
)
def test_parse_json_reports_code_and_location(text, expected_code, expected_pattern):
    with pytest.raises(InvalidRequestError, match=expected_pattern) as raised:
        parse_json(ReviewConfig, text, "input")
    assert raised.value.code == expected_code


@pytest.mark.parametrize(
    ("model_type", "text", "expected_code", "expected_pattern"),
    [
        (Settings, "setup = 'a'\nsetup = 'b'\n", "invalid-syntax", "TOML: .*line 2"),
        (EvalSuite, EVAL_TOML.replace("[[eval]]", "[eval]"), "invalid-value", r"eval: .*\[\[name"),
    ],
)
def test_parse_toml_reports_code_and_location(model_type, text, expected_code, expected_pattern):
    with pytest.raises(InvalidRequestError, match=expected_pattern) as raised:
        parse_toml(model_type, text, "input")
    assert raised.value.code == expected_code


@pytest.mark.parametrize(
    ("parse", "model_type", "text", "expected_key", "expected_error_type"),
    [
        (parse_json, ReviewConfig, "[]", ROOT_KEY_NAME, "model_type"),
        (parse_json, ReviewConfig, '{"dod": "npm test"}', "dod", "tuple_type"),
        (parse_json, ReviewConfig, '{"intent": {}}', "intent.command", "missing"),
        (parse_toml, Settings, "Checks = ['a']", "Checks", "extra_forbidden"),
        (parse_toml, Settings, "reviewer = ''", "reviewer", "string_pattern_mismatch"),
        (parse_toml, Settings, "[budgets]\nrounds = false", "budgets.rounds", "coerced_bool"),
        (
            parse_toml,
            UserConfig,
            "[providers.a]\ntimeout = true",
            "providers.a.timeout",
            "coerced_bool",
        ),
        (parse_toml, EvalSuite, f"{EVAL_TOML}trials = true", "eval.0.trials", "coerced_bool"),
    ],
)
def test_parser_reports_invalid_key_and_error_type(
    parse, model_type, text, expected_key, expected_error_type
):
    with pytest.raises(InvalidRequestError) as raised:
        parse(model_type, text, "input")
    assert raised.value.code == "invalid-value"
    assert f"{expected_key}: {MESSAGES_BY_ERROR_TYPE[expected_error_type]}" in str(raised.value)


def test_parse_toml_lists_only_first_ten_errors():
    with pytest.raises(InvalidRequestError, match=r"key9: [^;]*$") as raised:
        parse_toml(Settings, "".join(f"key{index} = 1\n" for index in range(99)), "input")
    assert raised.value.code == "invalid-value"
