from relook.engine.values import replace_fields
from relook.workflows.findings.location import locate_quote
from relook.workflows.findings.matching import compute_match_score, is_duplicate, is_same_repair
from tests.workflows.findings.common import SOURCE_LINES, make_finding

ORIGINAL = make_finding(5, 5, "items[1]", defect_class="Off-by-one")
REWORDED = make_finding(4, 5, "items[1]", defect_class="off by one", failure="Skips an item")
OTHER_CLASS = make_finding(
    5, 5, "items[1]", defect_class="aliasing", failure="Shares a mutable list"
)
OTHER_QUOTE = make_finding(
    2, 5, "if not items:", defect_class="off-by-one", failure="Drops the database"
)


def test_compute_match_score_tells_repeated_code_from_moved_code():
    original = locate_quote(make_finding(3, 3, "return None"), SOURCE_LINES)
    repeated = locate_quote(make_finding(10, 10, "return None"), SOURCE_LINES)
    moved = locate_quote(make_finding(4, 4, "return None"), ["# Moved.", *SOURCE_LINES])
    assert compute_match_score(repeated, original) is None
    assert compute_match_score(moved, original)


def test_compute_match_score_is_none_for_other_claim_about_same_line():
    original = locate_quote(ORIGINAL, SOURCE_LINES)
    assert compute_match_score(locate_quote(OTHER_QUOTE, SOURCE_LINES), original) is None
    assert compute_match_score(locate_quote(OTHER_CLASS, SOURCE_LINES), original) is None


def test_is_duplicate_requires_same_wording():
    assert is_duplicate(ORIGINAL, replace_fields(ORIGINAL, line_start=4, defect_class=""))
    assert not is_duplicate(ORIGINAL, REWORDED)  # Each needs its own verdict.


def test_is_same_repair_compares_defect_class():
    assert is_same_repair(ORIGINAL, REWORDED)
    assert not is_same_repair(ORIGINAL, OTHER_CLASS)
