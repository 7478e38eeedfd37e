"""For any worker output, a parser returns a reply or a failure, and a graph ends within budget.

The equivalent tests for fix, panel and ultimate are with the tests of their graphs.
"""

import json
import random
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.application.mode_registry import list_built_in_modes, load_mode
from relook.engine.failures import Failure
from relook.workflows.core.agent_job import AgentJob
from relook.workflows.core.replies import Reply, parse_reply
from relook.workflows.findings.model import Severity
from relook.workflows.modes.gate.repair_jobs import RepairValidation
from relook.workflows.modes.loop.approvals import Choice
from relook.workflows.modes.loop.bugs import Bug
from relook.workflows.modes.loop.building import BuildTask
from relook.workflows.modes.loop.evals import Eval
from relook.workflows.modes.loop.trials import Trial
from relook.workflows.modes.loop.usability import UsabilityResult
from tests.adapters.providers.support import build_exit, build_provider, json_values
from tests.workflows.modes.gate import simulation as gate
from tests.workflows.modes.loop import simulation as loop
from tests.workflows.modes.loop.conftest import run_loop  # noqa: F401

INVALID_VALUES = (
    None,
    True,
    -1,
    0,
    10**30,
    1.5,
    "",
    " ",
    "\0",
    "\u202e",
    "a" * 5000,
    [],
    [[]],
    [None],
    {},
)


def list_reply_types(base=Reply):
    """Return `base` and all its subclasses."""
    return [
        base,
        *(reply_type for child in base.__subclasses__() for reply_type in list_reply_types(child)),
    ]


def generate_almost_valid_value(schema, definitions, rng):
    """Return a value that follows the JSON `schema`, with random omissions and invalid parts."""
    if rng.random() < 0.1:
        return rng.choice(INVALID_VALUES)
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "anyOf" in schema:
        return generate_almost_valid_value(rng.choice(schema["anyOf"]), definitions, rng)
    if "properties" in schema:
        properties = (pair for pair in schema["properties"].items() if rng.random() < 0.95)
        return {
            key: generate_almost_valid_value(child, definitions, rng) for key, child in properties
        }
    if "items" in schema:
        return [
            generate_almost_valid_value(schema["items"], definitions, rng)
            for _ in range(rng.randrange(3))
        ]
    default_value = {"integer": 1, "boolean": True, "null": None}.get(schema.get("type"), "text")
    return rng.choice(schema.get("enum", [default_value]))


def test_parse_reply_returns_valid_reply_or_fails_for_every_role():
    for mode in list_built_in_modes():
        load_mode(mode)
    rng = random.Random(0)
    parsed_types = set()
    for reply_type in list_reply_types():
        schema = reply_type.model_json_schema()
        for _ in range(100):
            value = generate_almost_valid_value(schema, schema.get("$defs"), rng)
            if not isinstance(value, dict):
                continue
            try:
                reply, _ = parse_reply(reply_type, value)
            except Failure:
                continue
            assert reply_type.model_validate_json(reply.model_dump_json()) == reply
            parsed_types.add(reply_type)
    assert parsed_types == set(list_reply_types())


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(stdout=st.binary(), usage_value=json_values, exit_code=st.sampled_from([0, 1, 75, 77, -9]))
def test_command_provider_returns_reply_or_failure_for_any_output(
    tmp_path, stdout, usage_value, exit_code
):
    directory = AttemptDirectory(tmp_path)
    keys = ("input_tokens", "cost_usd", "retry_after")
    directory.stdout.write_bytes(stdout + b'{"blocked": null}' * (len(stdout) % 2))
    (tmp_path / "usage.json").write_text(json.dumps(dict.fromkeys(keys, usage_value)))
    output = build_provider("own", command=["own"]).parse_output(directory, build_exit(exit_code))
    assert (output.reply is None) != (output.failure is None)
    assert min(output.usage.tokens, output.usage.cost_usd or 0) >= 0


@pytest.mark.parametrize("seed", range(16))
def test_gate_reviews_and_repairs_at_most_once(seed):
    rng = random.Random(seed)
    failing_handlers = {
        "review": lambda _: gate.CRASH,
        "fix": lambda _: gate.CRASH,
        "commit": lambda _: None,
        "validate-repair": lambda _: RepairValidation(
            **gate.COMMIT_FIELDS, violations=("changes other files",)
        ),
        "check": lambda job: loop.make_check_result(int(job.commit != "head" or seed % 2)),
    }
    active_handlers = {
        kind: handler for kind, handler in failing_handlers.items() if rng.random() < 0.25
    }
    findings = [
        gate.make_finding(file, rng.choice(list(Severity)), seed % 5 > 0) for file in gate.FILES
    ]
    end, job_types, _ = gate.simulate_gate(findings, active_handlers, select_job=rng.choice)
    assert job_types.count("review") <= len(gate.FILES)
    assert job_types.count("fix") <= 1
    assert end.code or not (active_handlers.keys() & set(job_types) - {"check"})


@pytest.mark.parametrize("seed", range(16))
def test_loop_ends_within_budgets(run_loop, seed):  # noqa: F811
    rng = random.Random(seed)
    job_counter = count()
    choice = Choice(kind="product", question="Which?", choice="This")
    bug = Bug(name="It fails", steps="", expected="", actual="")

    def get_result(job):
        assert next(job_counter) < 1000, "the loop has not ended after 1000 jobs"
        if isinstance(job, AgentJob) and rng.random() < 0.03:
            return loop.CRASH
        tree = rng.choice("12345678")
        is_rare_case = rng.random() < 0.3
        trial = Trial(status=rng.choice(["passed"] * 4 + ["failed", "invalid"]), evidence="")
        usability_fields = {"description": "", "friction": (), "bugs": (bug,) * is_rare_case}
        return loop.Scenario(
            trees=tree * 5,
            failing_commands={getattr(job, "commit", None): ["unit"] * is_rare_case},
            findings={
                getattr(job, "commit", None): [loop.make_finding(rng.choice("ab"))] * is_rare_case
            },
            build_fields=rng.choice([{}, {"choices": (choice,)}, {"disputes": {"unit": "Wrong"}}]),
            overrides={
                "approval": loop.REJECTED if is_rare_case else loop.APPROVED,
                "loop.intake": loop.make_assessment(user_facing=True),
                "loop.evals": loop.make_evals_result(loop.UNIT_EVAL),
                "loop.regrade": loop.make_repair_result(was_defective=is_rare_case, tree=tree),
                "loop.judge": trial,
                "loop.run": trial,
                "loop.usability-test": UsabilityResult(
                    commit=getattr(job, "commit", ""), **usability_fields
                ),
            },
        )(job)

    evals = rng.choice(
        [(), (loop.UNIT_EVAL,), (loop.UNIT_EVAL, Eval(id="clear", rubric="It is clear"))]
    )
    run = run_loop(get_result, evals=evals, autonomous=rng.random() < 0.5)
    assert all(run.store.budgets.get_remaining(name) >= 0 for name in run.graph.budgets)
    build_count = len(run.jobs(BuildTask, all_states=True))
    assert build_count <= run.get_spent("rounds") + run.get_spent("rejections")
