"""DBOS on SQLite. With no conductor key and no OTLP, nothing leaves the process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS, SetWorkflowID
from workload import ARGUMENTS, DATABASE_PATH, print_timestamp, run_step, run_worker

run_durable_step = DBOS.step()(run_step)


@DBOS.workflow()
def run_chain(step_count: int) -> None:
    for number in range(step_count):
        run_durable_step(number)


@DBOS.workflow()
async def run_fan_out(worker_count: int) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4 * ARGUMENTS.workers))
    steps = (DBOS.run_step_async(None, run_worker, number) for number in range(worker_count))
    await asyncio.gather(*steps)


SETTINGS = {"enable_otlp": False, "log_level": "ERROR", "application_version": "1"}
DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{DATABASE_PATH}", **SETTINGS})
DBOS.launch()  # Recovers a pending run in the background.
if DBOS.get_workflow_status("run"):
    DBOS.retrieve_workflow("run").get_result(polling_interval_sec=0.02)
else:
    with SetWorkflowID("run"):
        if ARGUMENTS.workload == "chain":
            run_chain(ARGUMENTS.count)
        else:
            asyncio.run(run_fan_out(ARGUMENTS.count))
print_timestamp("finished")
DBOS.destroy()
