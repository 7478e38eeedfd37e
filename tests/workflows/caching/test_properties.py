"""After any sequence of edits, a cached run reports the findings that an uncached one does."""

import random

import pytest

from tests.workflows.modes.panel.common import write_panel_script

pytestmark = pytest.mark.slow

STEP_COUNT = 6
MODULE_NAMES = tuple(f"unit_{letter}" for letter in "abcdefghij")
# A module is defective if its imports reach a module that is missing or has `SAFE = False`, at any
# depth. A verdict depends on other files too. Only a declaration reveals the use of `policy`.
SCRIPT = """
import re

def collect_sources(name, sources):
    path = f"{name}.py"
    if path not in sources:
        sources[path] = read_text(path) if os.path.exists(path) else "SAFE = False"
        for imported in re.findall(r"import (\\w+)", sources[path]):
            collect_sources(imported, sources)
    return sources

def list_dependencies(path, consulted):
    sources = collect_sources(path.removesuffix(".py"), {})
    del sources[path]
    consulted.update(sources)
    return "".join(sources.values())

def declare_dependencies(consulted):
    if DECLARES:
        report_usage(dependencies=["policy", *consulted])

def review(task):
    severity = read_text("policy") if DECLARES else "major"
    consulted, findings = set(), []
    for path in task["files"]:
        is_module = path.endswith(".py") and os.path.exists(path)
        if is_module and "SAFE = False" in list_dependencies(path, consulted):
            findings.append(make_finding(path, 1, severity=severity))
    declare_dependencies(consulted - set(task["files"]))
    return {"examined": task["files"], "findings": findings}

read = review

def verify(task):
    consulted, verdicts = set(), []
    for candidate in task["candidates"]:
        is_guarded = "GUARDED = True" in list_dependencies(candidate["file"], consulted)
        status = "refuted" if is_guarded else "confirmed_by_reading"
        verdicts.append({"candidate": candidate["id"], "status": status})
    declare_dependencies(consulted - {candidate["file"] for candidate in task["candidates"]})
    return {"verdicts": verdicts}
"""
REVIEW = ("review", "--reviewer=alpha", "--verifier=beta")
PANEL = ("panel", "--slots=alpha,beta", "--go")


def generate_module(name, generator):
    """The flags are comments, so that no prompt shows them as the context of another file."""
    imports = generator.sample(MODULE_NAMES, generator.choice([0, 1, 1, 2]))
    lines = [
        f"# {name} {generator.random()}",
        *(f"import {imported}" for imported in imports),
        f"# SAFE = {generator.random() > 0.3}",
        f"# GUARDED = {generator.random() < 0.2}",
    ]
    return "".join(f"{line}\n" for line in lines)


def generate_edit(project, generator):
    """Return one file's new content: a module is rewritten, added or deleted, or the policy is."""
    name, roll = generator.choice(MODULE_NAMES), generator.random()
    if roll < 0.2:
        is_major = (project.root / "policy").read_text() == "major"
        return {"policy": "minor" if is_major else "major"}
    if roll < 0.4 and (project.root / f"{name}.py").exists():
        return {f"{name}.py": None}
    return {f"{name}.py": generate_module(name, generator)}


def run_and_report(project, *arguments):
    result = project.run_relook(*arguments, "--json")
    assert result.exit_code in (0, 1), result.stderr
    report = project.get_report(result.json["id"])
    assert report["unread"] == {}
    findings = sorted(
        (item["file"], item["quote"], item["severity"], item["status"])
        for item in report["findings"]
    )
    return (result.exit_code, findings), report["cache"]


@pytest.mark.parametrize(
    ("command", "declares", "seed"),
    [(REVIEW, False, 11), (REVIEW, True, 18), (PANEL, False, 3)],
    ids=["review", "review-with-declarations", "panel"],
)
def test_cached_run_reports_same_findings_as_uncached_run(project, command, declares, seed):
    generator = random.Random(seed)
    write_panel_script(project, f"DECLARES = {declares}\n{SCRIPT}")
    modules = {f"{name}.py": generate_module(name, generator) for name in MODULE_NAMES}
    base_files = {path: modules.pop(path) for path in generator.sample(sorted(modules), 3)}
    project.create_change(modules, base=base_files | {"policy": "major"})
    previous_outcome, _ = run_and_report(project, *command)
    reused_verdict_count = indirect_change_count = 0

    for step in range(STEP_COUNT):
        edit = generate_edit(project, generator)
        project.commit_files(edit | {"step": str(step)})  # A repeated tree would start no run.
        outcome, cache = run_and_report(project, *command)
        assert outcome == run_and_report(project, *command, "--no-cache")[0]

        reused_verdict_count += cache["reused_verdict_count"]
        changed_findings = set(outcome[1]).symmetric_difference(previous_outcome[1])
        indirect_change_count += any(path not in edit for path, *_ in changed_findings)
        previous_outcome = outcome

    # Without both, the sequence would pass with no cache, or with one that ignores dependencies.
    assert reused_verdict_count
    assert indirect_change_count
