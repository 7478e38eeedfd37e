import pytest

from relook.engine.errors import InvalidRequestError
from relook.workflows.modes.gate.packet import read_packet
from relook.workflows.modes.gate.validation import validate_unit


def load_packet(path):
    packet = read_packet(path, {})
    return validate_unit(packet), packet.to_config_fields(path.parent)


@pytest.mark.parametrize(
    ("text", "expected_code", "expected_value"),
    [
        ("[]", "invalid-value", "packet.json"),
        ('{"unit": "a",}', "invalid-syntax", "line 1"),
        ('{"unit": "a"}', "missing-author", "--author"),
        ('{"author": "b"}', "missing-unit", "--unit"),
        ('{"unit": " ", "author": "b"}', "invalid-value", "unit: "),
        ('{"unit": "a", "author": "b", "units": ["c"]}', "undeclared-unit", "'a'"),
        ('{"unit": "a", "author": "b", "boundary": "round"}', "undeclared-boundary", "'round'"),
        ('{"cadence": "daily"}', "invalid-value", "cadence: "),
        ('{"autor": "b"}', "invalid-value", "autor: "),
        ('{"coverage_assist": {"enabled": true}}', "invalid-value", "`command`"),
        (
            '{"unit": "a", "author": "b", "test_receipt": {"verdict": "PASS"}}',
            "invalid-value",
            "issuer",
        ),
        ('{"unit": "a", "author": "b", "plan": "docs/plam.md"}', "file-not-found", "docs/plam.md"),
    ],
)
def test_packet_error_names_invalid_value(tmp_path, text, expected_code, expected_value):
    path = tmp_path / "packet.json"
    path.write_text(text)
    with pytest.raises(InvalidRequestError) as error:
        load_packet(path)
    assert error.value.code == expected_code
    assert expected_value in str(error.value)
