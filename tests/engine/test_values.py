import pytest

from relook.engine.usage import Usage
from relook.engine.values import dump_fields, replace_fields


def test_replace_fields_returns_changed_copy():
    original = Usage(input_tokens=1, output_tokens=2)
    assert replace_fields(original, output_tokens=5) == Usage(input_tokens=1, output_tokens=5)
    assert original.output_tokens == 2


def test_replace_fields_raises_when_field_is_unknown():
    with pytest.raises(TypeError, match="'output_token'"):
        replace_fields(Usage(), output_token=5)


def test_dump_fields_raises_when_field_is_unknown():
    with pytest.raises(TypeError, match="'cost'"):
        dump_fields(Usage(), "input_tokens", "cost")
