import pytest

from relook.adapters.sandbox.variables import select_variables


@pytest.mark.parametrize(
    ("name", "value", "is_passed"),
    [
        ("PATH", "/bin", True),
        ("npm_config_registry", "https://example.com", True),
        ("RUSTFLAGS", "-Dwarnings", True),
        ("ANY_OTHER_NAME", "DUMMY", False),
        ("SSH_AUTH_SOCK", "/run/agent", False),
        ("NODE_AUTH_TOKEN", "DUMMY", False),
        ("CARGO_REGISTRY_TOKEN", "DUMMY", False),
        ("PIP_INDEX_URL", "https://user:DUMMY@example.com/simple", False),
        ("UV_CACHE_DIR", "/cache", False),
    ],
)
def test_select_variables_passes_only_toolchain_settings(name, value, is_passed):
    assert bool(select_variables({name: value}, ())) is is_passed
    assert select_variables({name: value}, [name]) == {name: value}
