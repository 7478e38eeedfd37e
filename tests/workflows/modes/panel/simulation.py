"""Builds a panel's config, scope and results, to run its graph without processes."""

from relook.adapters.git.target import Target
from relook.workflows.core.run_config import RoleAssignment
from relook.workflows.findings.location import NO_LOCATION
from relook.workflows.modes.panel.candidates import PanelFinding
from relook.workflows.modes.panel.config import SLOTS, PanelConfig, SlotDescription
from relook.workflows.modes.panel.reviewer import ReaderResult
from relook.workflows.modes.panel.scope import PanelPartition, PanelScope
from relook.workflows.modes.panel.spec import create_default_spec
from relook.workflows.review.partitions import Size


def make_config(
    runtimes=("one", "two"), families=("acme", "bolt"), has_shell=True, isolated_slots=(), **fields
):
    object_ids = dict.fromkeys(["base", "head", "base_tree", "head_tree"], "0" * 40)
    target = Target(
        kind="tree",
        root="/src",
        label="src",
        **object_ids,
        config_commit=None,
        skipped={},
        notes=(),
    )
    labels = dict.fromkeys(["adapter", "read_only", "write_capable"], "simulated")
    assignments, slots = {}, {}
    for slot, runtime, family in zip(SLOTS, runtimes, families, strict=True):
        assignments[slot] = RoleAssignment(provider=runtime, family=family, has_shell=has_shell)
        slots[slot] = SlotDescription(
            runtime=runtime,
            model=None,
            account=runtime,
            isolates_network=slot in isolated_slots,
            **labels,
        )
    spec = create_default_spec("/src", None)
    fields.setdefault("clusters_refuted_claims", False)
    return PanelConfig(target=target, job=spec, role_assignments=assignments, slots=slots, **fields)


def make_scope(partition_count):
    size, lenses = Size(1000, 40_000), ("one way", "another")
    partitions = [
        PanelPartition(id=f"area-{number:02}", files=[f"{number}.py"], size=size, lenses=lenses)
        for number in range(1, partition_count + 1)
    ]
    return PanelScope(partitions=partitions)


def make_finding(path, line, is_runnable=False, **overrides):
    fields = {"quote": "code", "severity": "major", "consequence": "Wrong", "failure": "Always"}
    reproduction = {"argv": ["run"]} if is_runnable else None
    return PanelFinding(
        file=path, line_start=line, line_end=line, reproduction=reproduction, **fields | overrides
    )


def make_reader_result(*findings):
    located_findings = [(finding, NO_LOCATION) for finding in findings]
    return ReaderResult(findings=located_findings, unreviewed_files={})
