from relook.adapters.git.target import pin_change
from relook.adapters.git.workspace import Workspace
from relook.engine.values import replace_fields
from relook.workflows.core.context import JobContext
from relook.workflows.core.run_config import RunConfig
from relook.workflows.findings.location import NO_LOCATION, RemovedLines
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.review.change_evidence import select_change_excerpts
from relook.workflows.review.verifier import create_verify_jobs
from tests.workflows.findings.common import make_finding

MAX_BYTES = 6000


def make_source(prefix, line_count):
    return "".join(f"{prefix}_{number} = {number}\n" for number in range(1, line_count + 1))


def test_change_excerpts_are_bounded_and_nearest_to_findings(project):
    old_source = make_source("old", 3000)
    project.create_change(
        {"a.py": make_source("new", 2000) + old_source, "deleted.py": None},
        base={"a.py": old_source, "deleted.py": make_source("gone", 3000), "caller.py": "f()\n"},
    )
    staging_path = project.directory / "staging"
    target = pin_change(staging_path, project.root, None, None, dirty=False)
    context = JobContext(RunConfig(target=target), staging_path, Workspace(staging_path), {})

    def select_excerpts(path, line, location=NO_LOCATION):
        findings = [(make_finding(line, line, "", file=path), location)]
        excerpts = select_change_excerpts(context, target.base, target.head, findings, MAX_BYTES)
        assert sum(len(text) for texts in excerpts.values() for text in texts.values()) <= MAX_BYTES
        return excerpts

    assert "+new_1500 = 1500" in select_excerpts("a.py", 1500)["diffs"]["a.py"]
    assert "2500 old_2500 = 2500" in select_excerpts("a.py", 4500)["base_excerpts"]["a.py"]
    removed_lines = RemovedLines(file="deleted.py", line_start=2900, line_end=2900)
    location = replace_fields(NO_LOCATION, removed_from=removed_lines)
    assert (
        "gone_2900" in select_excerpts("deleted.py", 2900, location)["base_excerpts"]["deleted.py"]
    )
    assert list(select_excerpts("caller.py", 1)["diffs"]) == ["a.py"]


def test_create_verify_jobs_limits_batches_by_count_and_size():
    def list_batch_sizes(quote):
        findings = [
            TrackedFinding(id=f"F{line}", finding=make_finding(line, line, quote))
            for line in range(1, 14)
        ]
        return [len(job.findings) for job in create_verify_jobs("reviewer", "commit", findings)]

    assert list_batch_sizes("x") == [12, 1]
    assert list_batch_sizes("x" * 8000) == [4, 4, 4, 1]
