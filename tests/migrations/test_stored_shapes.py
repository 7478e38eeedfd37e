from relook.engine.status import REVISION
from tests.migrations.stored_shapes import collect_stored_shapes, read_snapshot


def test_stored_shapes_match_snapshot_of_current_revision():
    """On a failure, migrate the change, then run `python -m tests.migrations.stored_shapes`."""
    assert collect_stored_shapes() == read_snapshot(REVISION)
