"""Runs a task's batches on Ray Data. The driver keeps the journal, so workers need no shared disk."""

import logging
import os
import pickle
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

from tiebreak.errors import TiebreakError, first_line, require_extra
from tiebreak.jobs.run import Result, Task
from tiebreak.records.record import Record

MOST_DEATHS_ON_A_ROW = 2
MOST_TRIES_OF_A_BATCH = 8


class Attempts:
    """Ray Data runs a dead worker's batch again without limit, so this actor counts the tries."""

    def __init__(self) -> None:
        self._open = Counter[Hashable]()

    def begin(self, work: Hashable) -> int:
        """The number of earlier tries that never ended."""
        self._open[work] += 1
        return self._open[work] - 1

    def end(self, work: Hashable) -> None:
        del self._open[work]


class Worker:
    """One for each actor, so a model is loaded once. Ray restarts a dead actor and runs its batch again."""

    def __init__(self, task: Task[Any], attempts: Any) -> None:
        self._task, self._attempts = task, attempts

    def __call__(self, block: Any) -> Any:
        import pyarrow as pa

        results: list[Any] = []
        for records in block["records"].to_pylist():
            try:
                results.append(self._batch(pickle.loads(records)))
            except TiebreakError as error:  # Passed back as a value, so that the user sees its one line.
                results.append(error)
        return pa.table({"number": block["number"], "results": [pickle.dumps(result) for result in results]})

    def _batch(self, records: dict[int, Record]) -> list[Any]:
        """After a death it goes row by row, which finds the row at fault and also needs less memory."""
        import ray

        deaths = ray.get(self._attempts.begin.remote(("batch", min(records))))
        if not deaths:
            return self._task(list(records.values()))
        if deaths >= MOST_TRIES_OF_A_BATCH:
            raise _fatal(f"rows {min(records):,} to {max(records):,}", deaths)
        results = []
        for number, record in records.items():
            if ray.get(self._attempts.begin.remote(number)) >= MOST_DEATHS_ON_A_ROW:
                raise _fatal(f"row {number:,}" + ("" if record.id is None else f" (id {record.id!r})"), deaths)
            results += self._task([record])
            ray.get(self._attempts.end.remote(number))
        return results


def _fatal(rows: str, deaths: int) -> TiebreakError:
    return TiebreakError(
        f"{rows} killed a Ray worker {deaths} times; give the workers more memory, or take that out of the input"
    )


@contextmanager
def connected(address: str) -> Iterator[None]:
    require_extra("ray", "ray")
    if address == "local":
        os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    import ray

    if ray.is_initialized():
        yield
        return
    local = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"} if address == "local" else {}
    start: AbstractContextManager[None] = _kept_to_this_machine() if address == "local" else nullcontext()
    try:
        with start:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)
    except (ConnectionError, ValueError) as error:
        raise TiebreakError(f"cannot reach Ray at {address}: {first_line(error)}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _kept_to_this_machine() -> Iterator[None]:
    """Ray has no public switch for either of these.

    It listens on the outward address, even when given a loopback one. And with the dashboard and usage reports both
    off, it still starts a process that asks the cloud metadata addresses which provider this is.
    """
    with (
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@contextmanager
def map_on_ray(task: Task[Result], batches: list[dict[int, Record]], address: str) -> Iterator[Iterator[list[Result]]]:
    """Yields each batch's results, in order. A batch holds records by their row numbers."""
    if not batches:
        yield iter(())
        return
    with connected(address):
        import ray.data
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        logging.getLogger("ray.data").setLevel(logging.ERROR)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        resources = ray.cluster_resources()
        cpus, gpus = int(resources.get("CPU", 1)), int(resources.get("GPU", 0))
        if task.uses_local_model:  # A model is fastest, and smallest, with several cores to one copy.
            cores = min(4, *(int(node["Resources"].get("CPU") or 4) for node in ray.nodes()))
            needs, workers = ({"num_gpus": 1}, gpus) if gpus else ({"num_cpus": cores}, cpus // cores)
        else:
            needs, workers = {"num_cpus": 1}, cpus
        # On the driver's node, so that it lasts as long as the run does.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        attempts = ray.remote(Attempts).options(num_cpus=0, scheduling_strategy=here).remote()
        blocks = [{"number": number, "records": pickle.dumps(batch)} for number, batch in enumerate(batches)]
        mapped = ray.data.from_items(blocks, override_num_blocks=len(blocks)).map_batches(
            Worker,
            compute=ray.data.ActorPoolStrategy(size=max(1, min(workers, len(blocks)))),
            batch_size=1,
            batch_format="pyarrow",
            fn_constructor_args=[task, attempts],
            **needs,
        )
        yield _in_order(mapped.iter_rows(), len(batches))


def _in_order(rows: Iterator[dict[str, Any]], count: int) -> Iterator[Any]:
    arrived: dict[int, bytes] = {}
    rows = iter(rows)
    for number in range(count):
        while number not in arrived:
            row = next(rows)
            arrived[row["number"]] = row["results"]
        if isinstance(results := pickle.loads(arrived.pop(number)), TiebreakError):
            raise results
        yield results
