"""Kills a driver at a database commit that an SQL condition selects."""

import fcntl
import os
import signal
from dataclasses import dataclass

from relook.engine.store import Store


@dataclass(frozen=True)
class Interruption:
    condition: str
    discards_transaction: bool = False  # If true, the driver dies before the commit.

    def install(self):
        """Call this in the driver's process, before the command starts."""
        commit = Store.commit_transaction

        def commit_or_kill(store):
            is_selected = store._connection.execute(f"SELECT {self.condition}").fetchone()[0]
            if not (is_selected and self.discards_transaction):
                commit(store)
            if is_selected:
                os.kill(os.getpid(), signal.SIGKILL)

        Store.commit_transaction = commit_or_kill


def interrupt_when_pending(*job_types, state=None):
    """Select the first commit with a pending job of each of `job_types`, in `state` if given."""
    conditions = [
        f"EXISTS (SELECT 1 FROM jobs WHERE kind = '{job_type}'"
        " AND result IS NULL AND failure IS NULL)"
        for job_type in job_types
    ]
    if state:
        conditions.append(f"(SELECT state FROM status) = '{state}'")
    return Interruption(" AND ".join(conditions))


def interrupt_before_result(job_type):
    """Select the commit of the first result of `job_type`: its work is done, but not stored."""
    condition = f"EXISTS (SELECT 1 FROM jobs WHERE kind = '{job_type}' AND result IS NOT NULL)"
    return Interruption(condition, discards_transaction=True)


def wait_for_workers(run_directory):
    """Block until every supervisor has released the lock of its attempt."""
    for lock_path in run_directory.glob("attempts/*/lock"):
        with lock_path.open() as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
