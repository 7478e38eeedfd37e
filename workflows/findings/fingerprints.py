"""The hash that identifies a finding across runs: in SARIF, baselines and dismissals.

It covers what `matching.py` compares: the file, the quoted code and the defect class. When in doubt
two findings differ, since a match suppresses the later one.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence

from relook.workflows.core.text import extract_words, split_code_lines
from relook.workflows.findings.location import LocatedFinding, QuoteLocation
from relook.workflows.findings.model import Finding

# Users keep fingerprints in baselines and dismissals. Any change to the hashed values needs another
# version, and a way to match the fingerprints of this one.
FINGERPRINT_VERSION = 1


def compute_fingerprints(findings: Sequence[tuple[Finding, QuoteLocation | None]]) -> list[str]:
    """Return a distinct fingerprint for each of a run's `findings`."""
    base_hashes = [_hash_values(_select_identity_values(*pair)) for pair in findings]
    base_counts, claim_counts = Counter(base_hashes), Counter[str]()
    fingerprints = []
    for base_hash, (finding, _) in zip(base_hashes, findings, strict=True):
        if base_counts[base_hash] == 1:
            fingerprints.append(base_hash)
        else:  # None keeps the base hash, which an earlier run may have given to another of them.
            claim_hash = _hash_values([base_hash, _list_claim_words(finding)])
            claim_counts[claim_hash] += 1
            fingerprints.append(_hash_values([claim_hash, claim_counts[claim_hash]]))
    return fingerprints


def extend_fingerprint(fingerprint: str, lead: Finding, members: Sequence[LocatedFinding]) -> str:
    """Return the fingerprint of a group of findings whose `lead` has `fingerprint`.

    A model grouped them, so each member about other lines, which may be another defect, counts too.
    """
    other_hashes = {
        _hash_values(_select_identity_values(finding, location))
        for finding, location in members
        if not lead.is_overlapping(finding)
    }
    return _hash_values([fingerprint, sorted(other_hashes)]) if other_hashes else fingerprint


def _select_identity_values(finding: Finding, location: QuoteLocation | None) -> object:
    code = split_code_lines(finding.quote)
    class_words = sorted(extract_words(finding.defect_class))
    # Repeated code, such as one `return None` among many, is identified by its context.
    is_repeated = location and not location.is_unique
    context = (
        (*location.context_lines, location.occurrence_index) if location and is_repeated else ()
    )
    # If the worker's quote was not found, these lines may be those of another defect.
    is_quote_reliable = code and not (location and location.quote_check == "not-found")
    claim = class_words if is_quote_reliable and class_words else _list_claim_words(finding)
    return finding.file, code, context, claim


def _list_claim_words(finding: Finding) -> list[str]:
    return sorted(extract_words(finding.description))


def _hash_values(values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]
