from tests.adapters.git.conftest import root, user_config  # noqa: F401
