"""The parts of a report about fixes: their proofs, their regression tests, and what they undo."""

from collections import Counter
from collections.abc import Iterable, Iterator

from relook.workflows.core.text import format_one_line
from relook.workflows.findings.reproducers import ReproducerFile
from relook.workflows.reporting.model import Block, ReportedFinding, Section, Verbatim

MAX_DETAIL_LENGTH = 400


def describe_proofs(findings: Iterable[ReportedFinding]) -> Iterator[str]:
    """Yield a line with the number of fixes that have each kind of proof, if there is a fix."""
    counts = Counter(finding.proof for finding in findings if finding.proof)
    if counts:
        totals = [f"{counts.pop('proven', 0)} proven by a reproducer"]
        totals += [f"{count} only {proof}" for proof, count in counts.items()]
        yield f"Fixes: {', '.join(totals)}."


def describe_reversals(findings: Iterable[ReportedFinding]) -> Iterator[str]:
    """Yield a line for each fix that undoes the author's intent, or their change to a file."""
    for finding in findings:
        if finding.undone_intent:
            intent = format_one_line(finding.undone_intent, MAX_DETAIL_LENGTH)
            yield f"The fix for {finding.id} undoes the author's intent: {intent}"
        elif finding.reverted_paths:
            paths = format_one_line(", ".join(finding.reverted_paths), MAX_DETAIL_LENGTH)
            yield f"The fix for {finding.id} reverts the author's change to {paths}."


def build_regression_test_section(findings: Iterable[ReportedFinding]) -> Section:
    blocks: list[Block] = []
    for finding in findings:
        if finding.proof != "proven" or not (reproducer := finding.reproducer):
            continue
        blocks += [f"{finding.id}: this command proves its fix.", Verbatim(text=reproducer.command)]
        if reproducer.files:
            patch_name = _get_patch_name(finding)
            blocks.append(f"To keep its files, `git apply` {patch_name} from the run directory:")
            blocks.append(Verbatim(text="".join(map(_format_new_file, reproducer.files))))
    return Section(title="Regression tests", blocks=blocks)


def build_regression_test_patches(findings: Iterable[ReportedFinding]) -> dict[str, str]:
    """Return a patch that adds the reproducer's files for each proven fix, by file name."""
    return {
        _get_patch_name(finding): "".join(map(_format_new_file, finding.reproducer.files))
        for finding in findings
        if finding.proof == "proven" and finding.reproducer and finding.reproducer.files
    }


def _get_patch_name(finding: ReportedFinding) -> str:
    return f"regression-{finding.id}.patch"


def _format_new_file(file: ReproducerFile) -> str:
    path = file.normal_path
    header = f"diff --git a/{path} b/{path}\nnew file mode 100644\n"
    if not file.content:
        return header
    lines = file.content.removesuffix("\n").split("\n")
    hunk = f"@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)
    footer = "" if file.content.endswith("\n") else "\\ No newline at end of file\n"
    return f"{header}--- /dev/null\n+++ b/{path}\n{hunk}{footer}"
