"""A run as its states and reports read it, and the transition from one state to the next."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, cast

from relook.engine.failures import Failure, Kind
from relook.engine.graph import Graph, Transition
from relook.engine.jobs import AnyJob, Job, Question, get_result_adapter, load_job
from relook.engine.rows import AttemptRow, JobRow, SessionRow
from relook.engine.store import Store
from relook.engine.values import Record


class RunView[PlanT]:
    """What the functions of states and edges, and reports, can see of a run.

    Jobs are always listed in the order in which they were declared, never in the order in which
    they completed, so no decision can depend on timing. `plan` is the run's fixed configuration.
    """

    def __init__(self, graph: Graph, plan: PlanT, store: Store) -> None:
        self.graph = graph
        self.plan = plan
        self.id = store.header.id
        self._store = store
        last = store.get_last_transition()
        self.transition = last.number if last else 0
        self.state = store.parse_row(graph.states.__getitem__, last.state) if last else None
        self.reason = last.reason if last else ""  # Why the run entered `state`.
        self._records_by_type: dict[type[Record], dict[str, Any]] = {}
        self._unsaved_records: list[Record] = []
        # By object identity, since equal jobs can have different results.
        self._job_rows: dict[int, tuple[AnyJob, JobRow]] = {}

    def jobs[JobT: AnyJob](self, job_type: type[JobT], *, all_states: bool = False) -> list[JobT]:
        """Return the completed jobs of `job_type` of the current state, or of `all_states`."""
        jobs = []
        transition = None if all_states else self.transition
        for row in self._store.list_jobs(transition, job_type.type_name):
            if row.completed_at is not None:
                job = self._store.parse_row(job_type.model_validate_json, row.body)
                self._job_rows[id(job)] = job, row
                jobs.append(job)
        return jobs

    def result[ResultT](self, job: Job[ResultT]) -> ResultT | Failure:
        """Return the result of a completed job, or the `Failure` that ended its last attempt.

        For a job that `jobs` did not return, it is the result of the latest equal one.
        """
        if id(job) not in self._job_rows:
            job = [other for other in self.jobs(type(job), all_states=True) if other == job][-1]
        _, row = self._job_rows[id(job)]
        if row.failure:
            return Failure(Kind(row.failure), row.detail or "")
        parse_result = get_result_adapter(type(job)).validate_json
        return cast(ResultT, self._store.parse_row(parse_result, row.result or ""))

    def get_transition_number(self, job: AnyJob) -> int:
        """Return the number of the transition that queued `job`, which `jobs` returned."""
        _, row = self._job_rows[id(job)]
        return int(row.key.partition(".")[0])

    def list_results[ResultT](
        self, job_type: type[Job[ResultT]], *, all_states: bool = False
    ) -> list[ResultT]:
        """Return only the successful results. A caller must also consider `list_failures`."""
        results = (self.result(job) for job in self.jobs(job_type, all_states=all_states))
        return [result for result in results if not isinstance(result, Failure)]

    def list_failures[JobT: AnyJob](
        self, job_type: type[JobT], *, all_states: bool = False
    ) -> list[tuple[JobT, Failure]]:
        results = ((job, self.result(job)) for job in self.jobs(job_type, all_states=all_states))
        return [(job, result) for job, result in results if isinstance(result, Failure)]

    def get_single_result[ResultT](self, job_type: type[Job[ResultT]]) -> ResultT | Failure:
        """Return the result of the current state's only job of `job_type`."""
        (job,) = self.jobs(job_type)
        return self.result(job)

    def get_latest_result[ResultT](self, job_type: type[Job[ResultT]]) -> ResultT:
        """Return the last successful result of `job_type` in any state. There must be one."""
        return self.list_results(job_type, all_states=True)[-1]

    def note(self, *records: Record) -> None:
        """Save `records`. They are visible at once, and committed with the next transition."""
        for record in records:
            self._load_records(type(record))[record.key] = record
        self._unsaved_records += records

    def list_records[RecordT: Record](self, record_type: type[RecordT]) -> list[RecordT]:
        """Return the latest record for each key, in the order in which the keys first appeared."""
        return list(self._load_records(record_type).values())

    def record[RecordT: Record](self, record_type: type[RecordT], key: str = "") -> RecordT | None:
        """Return the latest record with `key`, or None."""
        return self._load_records(record_type).get(key)

    def noted[RecordT: Record](self, record_type: type[RecordT], key: str = "") -> RecordT:
        """Return the latest record with `key`. Raises `KeyError` if there is none."""
        return self._load_records(record_type)[key]

    def get_spent(self, budget_name: str) -> int:
        return int(self._store.budgets.spent[budget_name])

    def get_remaining(self, budget_name: str) -> float:
        """Return what is left of a budget, which is infinity if it has no limit."""
        return self._store.budgets.get_remaining(budget_name)

    def list_visited_states(self) -> list[str]:
        return [row.state for row in self._store.list_transitions()]

    def list_pending_jobs(self) -> dict[str, AnyJob]:
        """Return the jobs of the current state that have not completed, by key."""
        return {
            row.key: self._store.parse_row(load_job, row.kind, row.body)
            for row in self._store.list_jobs(self.transition)
            if row.completed_at is None
        }

    def list_questions(self) -> dict[str, Question[Any]]:
        """Return the unanswered questions, by key."""
        pending_jobs = self.list_pending_jobs().items()
        return {key: job for key, job in pending_jobs if isinstance(job, Question)}

    def list_attempts(self) -> list[AttemptRow]:
        """Return every attempt. They depend on timing, so they are for reports, not decisions."""
        return self._store.list_attempts()

    def list_attempts_by_job(self) -> list[tuple[AnyJob, list[AttemptRow]]]:
        """Return each job that has attempts, with those attempts. They are only for reports."""
        rows_by_key = {row.key: row for row in self._store.list_jobs(None)}
        attempts_by_job = []
        for key, attempts in groupby(self.list_attempts(), attrgetter("job")):
            row = rows_by_key[key]
            job = self._store.parse_row(load_job, row.kind, row.body)
            attempts_by_job.append((job, list(attempts)))
        return attempts_by_job

    def list_sessions(self) -> list[SessionRow]:
        """Return the driver sessions. Like attempts, they are only for reports."""
        return self._store.list_sessions()

    def _load_records[RecordT: Record](self, record_type: type[RecordT]) -> dict[str, RecordT]:
        if record_type not in self._records_by_type:
            latest_bodies = dict(self._store.list_records(record_type.type_name))
            self._records_by_type[record_type] = {
                key: self._store.parse_row(record_type.model_validate_json, body)
                for key, body in latest_bodies.items()
            }
        return self._records_by_type[record_type]


class Run[PlanT](RunView[PlanT]):
    """A run as its driver changes it. Each method adds to the store's open transaction."""

    @property
    def store(self) -> Store:
        return self._store

    def advance_state(self, now: float, to: Transition | None = None) -> dict[str, AnyJob]:
        """Take the transition `to`, or else choose and pay for the next. Return the new jobs."""
        state, reason = to or self._choose_transition()
        self.state, self.reason, self.transition = state, reason, self.transition + 1
        self._job_rows.clear()
        jobs = state.work(self) if state.work else ()
        self._store.add_transition(self.transition, state.name, reason, self._unsaved_records, now)
        self._unsaved_records = []
        if self.graph.progress:
            self._store.set_labels({"progress": self.graph.progress(self)})
        return self._queue_jobs("", jobs, now)

    def complete_job[ResultT](
        self, key: str, job: Job[ResultT], result: ResultT | Failure, now: float
    ) -> dict[str, AnyJob]:
        """Store the `result` of `job`, and return the follow-up jobs that it queued."""
        self._store.complete_job(key, job, result, now)
        follow_ups: Sequence[AnyJob] = () if isinstance(result, Failure) else job.then(result)
        return self._queue_jobs(key, follow_ups, now)

    def _queue_jobs(self, parent_key: str, jobs: Sequence[AnyJob], now: float) -> dict[str, AnyJob]:
        """Store `jobs`, complete those that have a precomputed result, and return what is left."""
        pending_jobs = {}
        for key, job in self._store.add_jobs(self.transition, parent_key, jobs).items():
            if (result := job.precomputed_result) is None:
                pending_jobs[key] = job
            else:
                pending_jobs |= self.complete_job(key, job, result, now)
        return pending_jobs

    def _choose_transition(self) -> Transition:
        if not self.state:
            return Transition(self.graph.start)
        if self.state.note:
            self.state.note(self)
        transition, charge = self.graph.choose_transition(self.state, self)
        if not charge:
            return transition
        budgets = self._store.budgets
        amount = max(1, charge.count(self)) if charge.count else 1
        if budgets.get_remaining(charge.budget) >= amount:
            budgets.charge_budget(charge.budget, amount)
            return transition
        condition = "spent" if budgets.get_limit(charge.budget) else "0"
        reason = f"the {charge.budget} budget is {condition}"
        return Transition(charge.spent, f"{reason}; {charge.advice}" if charge.advice else reason)
