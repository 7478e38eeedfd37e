"""The states, edges and budgets of `relook panel`."""

from relook.engine.attempts import MAX_RELAUNCH_COUNT
from relook.engine.budgets import RETRIES, Budget
from relook.engine.graph import Edge, End, Graph, State
from relook.engine.status import Code
from relook.workflows.modes.panel import states

DIVIDE = State("divide", states.create_scope_jobs)
# Reading and verifying are one state: each reader queues the verifiers of its own findings.
SWEEP = State("sweep", states.create_sweep_jobs)
RETRY = State("retry", states.create_retry_jobs)
CLUSTER = State("cluster", states.create_cluster_jobs)
WRITE_UP = State("write-up", states.create_description_jobs)

REPORTED = End("reported", code=Code.PASSED)
FAILED = End("failed")
INCOMPLETE = End("incomplete")
SILENT_SLOT = End("silent-slot", code=Code.REFUSED)

GRAPH = Graph(
    Edge(DIVIDE, SWEEP),
    Edge(SWEEP, SILENT_SLOT, when=states.find_silent_slot),
    Edge((SWEEP, RETRY), CLUSTER),
    Edge(CLUSTER, WRITE_UP),
    Edge(WRITE_UP, INCOMPLETE, when=states.find_incomplete_review),
    Edge(WRITE_UP, FAILED, when=states.find_failing_defects),
    Edge(WRITE_UP, REPORTED),
    Edge(INCOMPLETE, RETRY, when=states.has_retryable_jobs),
    budgets=[RETRIES, Budget("launches", MAX_RELAUNCH_COUNT)],
)
