"""The ruff rules that detect bugs rather than style issues, and the consequence of each."""

import re

SELECTED_RULES = (
    *("F5", "F6", "F7", "F82", "F901", "PLE"),
    *("B002", "B012", "B015", "B016", "B025", "B029", "B030", "B031", "B032", "B035"),
    *("PLW0129", "PLW0133", "PLW0177", "PLW0245", "PLW0711"),
)
IGNORED_RULES = ("F541", "PLE0704")
# These match a selected prefix, but ruff applies them only with --preview.
PREVIEW_RULES = ("PLE0211", "PLE1102", "PLE1141", "PLE4703")
SYNTAX_ERROR = "invalid-syntax"

# Other fixes can hide the bug: the fix for F523 deletes the argument that the message omits.
FIXABLE_RULES = ("F632", "F901", "PLW0245")

# Keyed by rule code prefix. The longest matching prefix applies.
# Fingerprints can include these texts, so rewording one can invalidate users' dismissals.
CONSEQUENCES = frozendict(
    {
        SYNTAX_ERROR: "Python cannot load this file.",
        "B002": "The value is not incremented or decremented.",
        "B012": "An exception in flight is silently discarded.",
        "B015": "The comparison's result is thrown away, so nothing is checked or assigned.",
        "B016": "A TypeError is raised in place of the intended exception.",
        "B025": "The later handler never runs.",
        "B029": "The handler catches nothing.",
        "B030": "A TypeError is raised when an exception reaches this handler.",
        "B031": "The group is already used up, so its items are missed.",
        "B032": "Nothing is assigned.",
        "B035": "Each item overwrites the last, so the dictionary keeps only one.",
        "F5": "Formatting this string raises an error or leaves a value out.",
        "F60": "One of the values given for this key is lost.",
        "F62": "Python cannot compile this assignment.",
        "F631": "The assertion can never fail.",
        "F632": "Equal values can compare as different, so the wrong branch is taken.",
        "F633": "A TypeError is raised and nothing is printed.",
        "F634": "The condition is always true.",
        "F7": "Python cannot compile this code.",
        "F722": "The annotation cannot be evaluated.",
        "F82": "Using this name raises an error, because it is not defined at that point.",
        "F901": "A TypeError is raised in place of NotImplementedError.",
        "PLE": "This code raises an error or does not do what it appears to.",
        "PLW0129": "The assertion does not depend on what it was meant to check.",
        "PLW0133": "The exception is made but never raised, so execution carries on.",
        "PLW0177": "Nothing equals NaN, so the comparison always gives the same answer.",
        "PLW0245": "An AttributeError is raised and the parent's method never runs.",
        "PLW0711": "Only one of the listed exceptions is caught.",
    }
)


def is_enabled(code: str) -> bool:
    """Return whether the worker reports `code`, which may be any finding's defect class."""
    is_rule_code = re.fullmatch(r"[BF]\d{3}|PL[EW]\d{4}", code) is not None
    is_excluded = code in IGNORED_RULES or code in PREVIEW_RULES
    return code == SYNTAX_ERROR or (
        is_rule_code and code.startswith(SELECTED_RULES) and not is_excluded
    )


def get_consequence(code: str) -> str:
    return CONSEQUENCES[max(filter(code.startswith, CONSEQUENCES), key=len)]
