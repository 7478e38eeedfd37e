from contextlib import ExitStack
from functools import partial

import pytest

from tests.workflows.modes.loop.simulation import simulate_loop


@pytest.fixture
def run_loop(tmp_path):
    """Return `simulate_loop` without its first two parameters. Its runs close after the test."""
    with ExitStack() as exit_stack:
        yield partial(simulate_loop, exit_stack, tmp_path)
