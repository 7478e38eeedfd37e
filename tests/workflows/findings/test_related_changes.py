"""A verdict or a claim of pre-existence holds only while the related code is unchanged."""

from relook.workflows.findings.location import FindingLocator
from relook.workflows.findings.matching import has_same_surroundings
from relook.workflows.review.attribution import Attribution, ChangeFinding
from relook.workflows.review.change_review import KnownFinding
from tests.workflows.findings.common import DEFAULT_FIELDS
from tests.workflows.review.test_scope import compute_change_scope

BASE_FILES = {
    "a.py": "def share(total):\n    return total / count_people()\n",
    "people.py": "def count_people():\n    return MINIMUM\n",
    "limits.py": "MINIMUM = 1\n",
    "b.py": "def first(items):\n    return items[0]\n",
    "c.py": "class Cart:\n    def pay(self):\n        return 1\n    def log(self):\n        pass\n",
}
CHANGED_FILES = {
    "limits.py": "MINIMUM = 0\n",
    "caller.py": "first([])\n",
    "c.py": BASE_FILES["c.py"].replace("pass", "print()"),
    "test_c.py": "pay()\n",
}
# Whether the change affects each line: by an indirect dependency, by a caller, and not at all.
AFFECTED_BY_LOCATION = {("a.py", 2): True, ("b.py", 2): True, ("c.py", 3): False}


def test_claims_lapse_only_when_related_code_changes_in_any_file(project):
    project.create_change(CHANGED_FILES, BASE_FILES)
    context, _ = compute_change_scope(project)
    base, head = context.config.target.base, context.config.target.head
    attribution = Attribution(context, "reviewer", base, head)
    for (path, line), is_affected in AFFECTED_BY_LOCATION.items():
        fields = DEFAULT_FIELDS | {"file": path, "quote": BASE_FILES[path].split("\n")[line - 1]}
        finding = ChangeFinding(**fields, line_start=line, line_end=line, introduced=False)
        assert attribution.is_preexisting(finding) != is_affected
        assert attribution.is_preexisting(ChangeFinding(**dict(finding) | {"severity": "minor"}))
        known = KnownFinding(
            file=path, line=line, consequence="", status="refuted", refuted_commit=base
        )
        assert known.has_lapsed(context, head) == is_affected
        if is_affected:
            locators = (FindingLocator(context, commit) for commit in (base, head))
            old, new = (locator.locate_all([finding])[0][1] for locator in locators)
            assert not has_same_surroundings(new, old)
