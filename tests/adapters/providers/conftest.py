import pytest

from relook.adapters.process.attempt_directory import AttemptDirectory


@pytest.fixture
def directory(tmp_path):
    """Return the directory of attempt 1, with a prompt and a schema."""
    directory = AttemptDirectory(tmp_path / "run/attempts/1")
    directory.path.mkdir(parents=True)
    directory.prompt.write_text("Review this.\n")
    directory.schema.write_text('{\n  "type": "object"\n}')
    return directory
