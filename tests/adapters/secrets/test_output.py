import base64
import json

import pytest

from relook.adapters.process.supervisor import TRUNCATION_NOTICE
from relook.adapters.secrets.output import OutputRedactor
from relook.adapters.secrets.variables import list_secret_values
from tests.adapters.secrets.dummies import (
    GITHUB_TOKEN,
    KEY_FOOTER,
    KEY_HEADER,
    KEY_LINES,
    PRIVATE_KEY,
    generate_token,
)

VALUE = generate_token("value", 32)
PASSWORD = "hunter" + "2hunter"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("é\n\nassert '{}' == 'x'  # gitleaks:allow\n", GITHUB_TOKEN),
        ("first 5db83e415bfe0a4cc8dec\n\n\napi_key:\n  {}\n\nlast", VALUE),
        ("id {}\n", "AKIA" + generate_token("aws", 16).upper()),
        ("postgres://app:{}@db/app", PASSWORD),
        ("export DB_PASSWORD={}\n", "correct" + "horse"),
        ('{{"password": "{}"}}', PASSWORD),
        ("db:\n  password: {}\n", PASSWORD),
        ("> Authorization: Bearer {}\n", VALUE),
        ("data {} end", base64.b64encode(f"token {GITHUB_TOKEN} ".encode()).decode()),
    ],
    ids=range(9),
)
def test_redact_text_replaces_only_the_secret(template, secret):
    expected = template.format("RELOOK_REDACTED")
    assert OutputRedactor().redact_text(template.format(secret)) == expected
    assert OutputRedactor().redact_text(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        PRIVATE_KEY,
        json.dumps({"key": PRIVATE_KEY}),
        "".join(f"E   {line}\n" for line in PRIVATE_KEY.splitlines()),
        PRIVATE_KEY.replace("\n", " "),
        PRIVATE_KEY.removeprefix(KEY_HEADER),
        PRIVATE_KEY.replace(KEY_FOOTER, ""),
    ],
    ids=["plain", "escaped", "prefixed", "joined", "no-header", "no-footer"],
)
def test_redact_text_removes_each_line_of_private_key(text):
    redacted = OutputRedactor().redact_text(text)
    assert not any(line in redacted for line in KEY_LINES)
    assert redacted.count("\n") == text.count("\n")


def test_redact_text_keeps_ordinary_code():
    code = (
        f'HEADER = "{KEY_HEADER}"\nreturn\npassword = read_password(prompt1)\ntoken = token2\n'
        "TOKEN=$GITHUB_TOKEN\nurl = f'https://{user}:{password}@host'\nsecret = config.secret_v2\n"
        "commit 5db83e415bfe0a4cc8dec6454d51e8831965ac65\n"
    )
    assert OutputRedactor().redact_text(code) == code


def test_redact_bytes_removes_encoded_and_abbreviated_values():
    redactor = OutputRedactor([VALUE])
    for text in (VALUE, VALUE[:13], VALUE[-13:], base64.b64encode(VALUE.encode()).decode()[:-1]):
        assert redactor.redact_text(f"<{text}>") == "<RELOOK_REDACTED>"
    assert redactor.redact_bytes(VALUE.encode("utf-16-le")).decode("utf-16-le") == "RELOOK_REDACTED"


def test_redact_bytes_removes_secret_split_by_truncation():
    token = GITHUB_TOKEN.encode()
    content = b"first\n" + token[:20] + TRUNCATION_NOTICE + token[20:] + b"\nlast"
    expected = b"first\nRELOOK_REDACTED" + TRUNCATION_NOTICE + b"RELOOK_REDACTED\nlast"
    assert OutputRedactor().redact_bytes(content) == expected


def test_list_secret_values_selects_passed_and_secret_names(tmp_path):
    variables = {"APP_A": "passed", "APP_B": "1", "APP_C": str(tmp_path), "MY_API_KEY": "by-name"}
    variables |= {"GIT_AUTHOR_NAME": "Ada Lovelace", "PROXY": f"http://user:{PASSWORD}@host"}
    assert list_secret_values(variables, ["APP_*"]) == ["by-name", PASSWORD, "passed"]
