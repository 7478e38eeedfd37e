"""Tells a broken import that a finding describes from a dependency that is not installed.

Some compiler errors are not listed, because only the code can cause them. They include Rust's
`unresolved import`, and Go's `is not in std` and `no required module provides package`.
"""

import re
from typing import NamedTuple

# In each alternative, the only group is the name of the module.
IMPORT_ERROR = re.compile(
    r"""
    No\ module\ named\ '?([\w.]*\w)'?                              # Python
    | Cannot\ find\ (?:module|package)\ ['"]?([^'"\s]+)['"]?       # Node.js and TypeScript
    | cannot\ find\ (?:module\ providing\ )?package\ "?([^":\s]+)"?  # Go
    | (?:can't\ find\ crate\ for|no\ matching\ package\ named)\ `([\w-]+)`  # Rust
    """,
    re.VERBOSE,
)
_IMPORT_ERROR_NAMES = re.compile(r"ModuleNotFound|ImportError|MODULE_NOT_FOUND|E0463|TS2307")
_IMPORT_TERMS = re.compile(r"\b(?:import|require|module|package|crate|dependenc)", re.IGNORECASE)
_ABSENCE_TERMS = re.compile(
    r"(?:not|n't|never|no longer) (?:exist|declare|list)|no such|non-?existent|undeclared"
    r"|misspel|typo\b|renamed|missing (?:from|dependenc|module|package|crate)"
    r"|(?:was|were|been) (?:deleted|removed|moved)"
    r"|broken import|(?:cannot|fails to) (?:be )?import",
    re.IGNORECASE,
)
_SCRIPT_SUFFIX = re.compile(r"\.[cm]?[jt]sx?$")


class MissingModule(NamedTuple):
    message: str
    name: str  # As the message spells it: a package's name, a dotted name or a path.

    @property
    def is_path(self) -> bool:
        return self.name.startswith((".", "/"))

    @property
    def is_local(self) -> bool:
        """Whether installing a package would not supply it.

        Python reports a dotted name only if it has found the parent package.
        """
        if self.is_path:
            return "node_modules/" not in self.name
        return "." in self.name and "/" not in self.name and self.message.startswith("No module")

    @property
    def short_name(self) -> str:
        """The part of `name` that any import of it contains, even a relative one."""
        if self.is_path:
            return _SCRIPT_SUFFIX.sub("", self.name.rstrip("/").rpartition("/")[2])
        return self.name.rpartition(".")[2] if self.is_local else self.name

    def is_claimed_defect(self, claim: str, quote: str) -> bool:
        """Return whether a finding, whose text is `claim` and whose code is `quote`, predicts this.

        A finding may name an uninstalled package for another reason, so it must then also say that
        an import is broken.
        """
        name_pattern = rf"(?<![\w-]){re.escape(self.short_name)}(?![\w-])"
        is_named = bool(re.search(name_pattern, f"{claim}\n{quote}"))
        return is_named and (self.is_local or _describes_broken_import(claim))


def list_missing_modules(output: str) -> list[MissingModule]:
    matches = IMPORT_ERROR.finditer(output)
    return [MissingModule(match[0], match[match.lastindex or 0]) for match in matches]


def _describes_broken_import(claim: str) -> bool:
    if IMPORT_ERROR.search(claim) or _IMPORT_ERROR_NAMES.search(claim):
        return True
    return bool(_IMPORT_TERMS.search(claim) and _ABSENCE_TERMS.search(claim))
