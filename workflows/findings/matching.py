"""Decides when two findings are one defect: the same claim about the same code, even if it moved.

When in doubt they are different. That costs one verification, whereas a wrong match could hide a
real defect behind a refuted one.
"""

from collections import defaultdict
from collections.abc import Iterable

from relook.workflows.core.text import extract_words, split_code_lines
from relook.workflows.findings.location import LocatedFinding, QuoteLocation
from relook.workflows.findings.model import Finding

MIN_SHARED_WORD_RATIO = 0.5
# Of the union of both descriptions' terms. Different claims about one line can share half of them.
MIN_SHARED_TERM_RATIO = 0.75
_STEM_LENGTH = 5
_STOP_WORDS = frozenset(
    "a after all also an and any are as at be because been before but by can could do does each"
    " every for from get gets has have if in instead into is it its may no not of on one only or"
    " s so such than that the their then there they this to user users was when where which while"
    " who will with without would".split()
)


def is_duplicate(first: Finding, second: Finding) -> bool:
    """Return whether two findings on one commit are so alike that one verdict serves both."""
    return first.is_overlapping(second) and _has_similar_wording(first, second)


def is_same_repair(first: Finding, second: Finding) -> bool:
    """Return whether one fix should cure two real findings. If not, the next review shows it."""
    return first.is_overlapping(second) and _has_same_class(first, second)


def has_related_wording(finding: Finding, description: str) -> bool:
    """Return whether `description`, of the same code, has nearly the same terms as `finding`."""
    # A dismissal that the first release saved has only the consequence.
    own_texts = (finding.description, finding.consequence)
    return any(_has_same_terms(text, description, finding.quote) for text in own_texts)


def has_similar_failure(finding: Finding, failure: str) -> bool:
    """Return whether `failure`, of the same code and class, is a rewording of the finding's."""
    return _has_same_terms(finding.failure, failure, finding.quote, MIN_SHARED_WORD_RATIO)


def _has_same_terms(
    first_text: str, second_text: str, quote: str, min_ratio: float = MIN_SHARED_TERM_RATIO
) -> bool:
    word_sets = extract_words(first_text), extract_words(second_text)
    if word_sets[0] == word_sets[1]:
        return True
    # Different claims about the same code both use its identifiers.
    ignored_words = _STOP_WORDS | extract_words(quote)
    first, second = ({word[:_STEM_LENGTH] for word in words - ignored_words} for words in word_sets)
    shared_count = len(first & second)
    return shared_count >= max(1, min_ratio * len(first | second))


def has_same_surroundings(new: QuoteLocation, old: QuoteLocation) -> bool:
    """Return whether the code around a finding is unchanged, so that its verdict still holds."""
    if old.surroundings_digest:
        return new.surroundings_digest == old.surroundings_digest
    return new.context_lines == old.context_lines


def deduplicate_findings[FindingT: Finding](
    located_findings: Iterable[LocatedFinding[FindingT]],
) -> list[LocatedFinding[FindingT]]:
    """Keep the most severe of each set of duplicates, and sort the result by file and line."""
    by_file: dict[str, list[LocatedFinding[FindingT]]] = defaultdict(list)
    for finding, location in sorted(located_findings, key=lambda pair: pair[0].severity.rank):
        if not any(is_duplicate(finding, other) for other, _ in by_file[finding.file]):
            by_file[finding.file].append((finding, location))
    distinct = (pair for pairs in by_file.values() for pair in pairs)
    return sorted(distinct, key=lambda pair: (pair[0].file, pair[0].line_start))


def compute_match_score(new: LocatedFinding, old: LocatedFinding) -> tuple[int, int] | None:
    """Compare findings on different commits: None if they differ, and higher for a closer match."""
    (new_finding, new_location), (old_finding, old_location) = new, old
    new_code = set(split_code_lines(new_finding.quote))
    old_code = set(split_code_lines(old_finding.quote))
    is_similar = _has_similar_wording(new_finding, old_finding)
    if new_code <= old_code:
        is_same = is_similar or _has_same_class(new_finding, old_finding)
    else:  # It covers more code, which may have another defect of the same class.
        is_same = is_similar and new_code > old_code
    if new_finding.file != old_finding.file or not is_same:
        return None
    if (new_location.removed_from is None) != (old_location.removed_from is None):
        return None  # One is about the code, and the other about its deletion.
    line_pairs = zip(new_location.context_lines, old_location.context_lines, strict=True)
    equal_line_count = sum(new_line == old_line for new_line, old_line in line_pairs)
    if equal_line_count < 2 and not (new_location.is_unique and old_location.is_unique):
        return None  # Such as one `return None` among many.
    return equal_line_count, -abs(new_finding.line_start - old_finding.line_start)


def _has_same_class(first: Finding, second: Finding) -> bool:
    class_words = extract_words(first.defect_class)
    return bool(class_words) and class_words == extract_words(second.defect_class)


def _has_similar_wording(first: Finding, second: Finding) -> bool:
    first_words = extract_words(first.description)
    second_words = extract_words(second.description)
    shared_count = len(first_words & second_words)
    return shared_count >= MIN_SHARED_WORD_RATIO * len(first_words | second_words)
