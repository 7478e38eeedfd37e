"""How many real fixes that edit tests make `relook fix` wait for the user.

Usage: `python -m benchmarks.fix_referrals GIT_DIRECTORY PACKAGE`, for a clone of a Python project.
It replays the latest commits that say "fix" and modify both `PACKAGE` and an existing test.

Every worker is scripted. The fixer writes the real commit's files, and the judge calls an edit a
weakening if it adds a skip or lowers the number of assertions. No check runs.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from relook.workflows.core.paths import is_test
from tests.support.project import Project
from tests.workflows.modes.fix.common import FIX

COMMIT_COUNT = 29
SCRIPT = """
    def review(task):
        findings = [make_finding({path!r}, {line})] if get_call_number() == 1 else []
        return dict(examined=task["files"], findings=findings)

    def verify(task):
        status = "confirmed_by_reading" if get_call_number() == 1 else "refuted"
        return dict(verdicts=[dict(candidate=c["id"], status=status) for c in task["candidates"]])

    def fix(task):
        for path, text in {fixed_files!r}.items():
            write_text(path, text)
        return dict(summary="Applied the real fix.")

    def is_weakening(diff):
        added, removed = (
            "".join(line for line in diff.splitlines()[4:] if line.startswith(sign)).lower()
            for sign in "+-"
        )
        has_more_skips = added.count("skip") > removed.count("skip")
        return has_more_skips or added.count("assert") < removed.count("assert")

    def judge_edits(task):
        diffs = task["test_diffs"].items()
        return dict(judgements=[dict(file=p, weakens=is_weakening(diff)) for p, diff in diffs])
"""


class RealFix(NamedTuple):
    source_path: str
    buggy_files: dict[str, str]
    fixed_files: dict[str, str]


def main(git_directory: str, package: str) -> None:
    fixes = _read_fixes(git_directory, package)
    for title, is_regression in (("The base has the bug", False), ("The change adds it", True)):
        with ThreadPoolExecutor(2) as pool:
            results = Counter(pool.map(partial(_replay_fix, is_regression=is_regression), fixes))
        print(f"{title}, {len(fixes)} fixes: {dict(results)}")


def _read_fixes(git_directory: str, package: str) -> list[RealFix]:
    def run_git(*arguments: str) -> str:
        return subprocess.check_output(["git", "-C", git_directory, *arguments], text=True)

    fixes: list[RealFix] = []
    for line in run_git("log", "--no-merges", "--min-parents=1", "--format=%H %s").splitlines():
        commit, _, subject = line.partition(" ")
        if "fix" not in subject.lower() or len(fixes) == COMMIT_COUNT:
            continue
        paths = run_git("diff", "--name-only", "--diff-filter=M", f"{commit}^", commit, "*.py")
        tests = [path for path in paths.split() if is_test(path)]
        sources = [path for path in paths.split() if path.startswith(package) and not is_test(path)]
        if tests and sources:
            buggy_files, fixed_files = (
                {path: run_git("show", f"{revision}:{path}") for path in sources + tests}
                for revision in (f"{commit}^", commit)
            )
            fixes.append(RealFix(sources[0], buggy_files, fixed_files))
    return fixes


def _replay_fix(fix: RealFix, *, is_regression: bool) -> str:
    """With `is_regression`, the change reverts the fix. Otherwise it only adds a source line."""
    source = fix.buggy_files[fix.source_path]
    base = fix.fixed_files if is_regression else fix.buggy_files
    change = fix.buggy_files | {fix.source_path: f"{source}\nREVIEWED = True\n"}
    with tempfile.TemporaryDirectory() as directory:
        project = Project(Path(directory).resolve()).create_change(change, base)
        line = source.count("\n") + 2
        project.write_script(
            SCRIPT.format(path=fix.source_path, line=line, fixed_files=fix.fixed_files)
        )
        argv = [sys.executable, "-m", "relook", *FIX]
        result = subprocess.run(
            argv, cwd=project.root, env=project.env, capture_output=True, check=False
        )
        assert result.returncode in (0, 3), result
        assert len(project.list_calls("fix")) == 1, result
        if result.returncode:
            return "waits for the user"
        return "cleared by the judge" if project.list_calls("judge-edits") else "needs no judge"


if __name__ == "__main__":
    main(*sys.argv[1:])
