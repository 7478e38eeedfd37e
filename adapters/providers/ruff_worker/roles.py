"""Implements the review, verify and fix roles. Each maps a task to a reply."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from relook.adapters.providers.ruff_worker import rules
from relook.adapters.providers.ruff_worker.comparison import list_preexisting_violations
from relook.adapters.providers.ruff_worker.source import SourceFile
from relook.adapters.providers.ruff_worker.violations import Violation, find_violations

type JsonObject = dict[str, Any]


def run_task(role: str, task: JsonObject) -> JsonObject:
    """Run `task` in the current directory, and return the reply. Any other `role` is blocked."""
    match role:
        case "review" | "read":
            paths = [path for path in task["files"] if _is_regular_file(path)]
            review_file = partial(_review_file, base_files=task.get("base_files"))
            with ThreadPoolExecutor() as pool:
                findings = [*file_findings for file_findings in pool.map(review_file, paths)]
            return {"examined": paths, "findings": findings, "blocked": None}
        case "verify":
            return {"verdicts": list(map(_verify_candidate, task["candidates"])), "blocked": None}
        case "fix":
            return {"summary": " ".join(map(_fix_finding, task["findings"])), "blocked": None}
    return {"blocked": f"ruff can review, verify and fix; the role `{role}` needs an agent"}


def _review_file(path: str, base_files: dict[str, str] | None) -> list[JsonObject]:
    """Return the findings in `path`. With `base_files`, each says whether it is `introduced`."""
    source = SourceFile(path)
    violations = find_violations(source)
    if base_files is None:
        return [_build_finding(source, violation) for violation in violations]
    preexisting = []
    if violations and path in base_files:
        base_source = SourceFile(path, base_files[path])
        preexisting = list_preexisting_violations(source, violations, base_source)
    return [
        _build_finding(source, violation) | {"introduced": violation not in preexisting}
        for violation in violations
    ]


def _build_finding(source: SourceFile, violation: Violation) -> JsonObject:
    return {
        "file": source.path,
        "line_start": violation.line_start,
        "line_end": violation.line_end,
        "quote": source.quote_lines(violation.line_start, violation.line_end),
        "severity": "blocker" if violation.code == rules.SYNTAX_ERROR else "major",
        "consequence": rules.get_consequence(violation.code),
        "failure": "; ".join(dict.fromkeys(violation.messages)),
        "direction": _describe_fix(violation),
        "defect_class": violation.code,
        "reproduction": None,
    }


def _describe_fix(violation: Violation) -> str:
    if violation.fix_message and violation.code in rules.FIXABLE_RULES:
        return violation.fix_message
    if violation.code == rules.SYNTAX_ERROR:
        return "Correct the syntax."
    return f"Correct it manually; `ruff rule {violation.code}` shows how."


def _verify_candidate(candidate: JsonObject) -> JsonObject:
    code, path = candidate["defect_class"], candidate["file"]
    if not rules.is_enabled(code) or not _is_regular_file(path):
        status, rationale = "unresolved", "ruff can verify only what its own rules report."
    elif violation := _find_matching_violation(SourceFile(path), candidate):
        status = "confirmed_by_reading"
        rationale = f"ruff reports {code} at line {violation.line_start}."
    else:
        status, rationale = "refuted", f"ruff does not report {code} there."
    return {"candidate": candidate["id"], "status": status, "rationale": rationale}


def _fix_finding(finding: JsonObject) -> str:
    """Apply ruff's fix for `finding` if there is one, and return a one-sentence summary."""
    code, path = finding["defect_class"], finding["file"]
    if code not in rules.FIXABLE_RULES or not _is_regular_file(path):
        return f"ruff has no fix that repairs {code}; it needs a manual edit or an agent."
    source = SourceFile(path)
    violation = _find_matching_violation(source, finding)
    if violation is None:
        return f"ruff no longer reports {code} there."
    if not violation.edits:
        return f"ruff offers no fix for this case of {code}."
    source.apply_edits(violation.edits)
    return f"{violation.fix_message} ({code})."


def _find_matching_violation(source: SourceFile, finding: JsonObject) -> Violation | None:
    """Return the nearest violation with the quote of `finding`, or else one at its line.

    Earlier fixes may have moved the finding's lines, or edited another part of them.
    """
    line = finding["line_start"]
    quote_tokens = finding["quote"].split()
    same_rule = [
        violation
        for violation in find_violations(source)
        if violation.code == finding["defect_class"]
    ]
    same_quote = [
        violation
        for violation in same_rule
        if source.quote_lines(violation.line_start, violation.line_end).split() == quote_tokens
    ]
    same_line = [violation for violation in same_rule if violation.line_start == line]
    return min(
        same_quote or same_line,
        key=lambda violation: abs(violation.line_start - line),
        default=None,
    )


def _is_regular_file(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)  # A symlink may leave the tree.
