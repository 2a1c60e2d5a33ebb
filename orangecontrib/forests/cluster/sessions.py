"""The one Spark session that a process can have, started on demand."""

import atexit
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from ..engine.errors import InputError
from ..engine.work import Progress, silent
from .connection import Connection
from .driver import INSTALL, Driver, check_installation, unreachable
from .jobs import Cluster, explained, in_background, is_from_spark, with_deadline

MASTER_SECONDS = 40
WORKER_SECONDS = 180

_FOR_READING = {
    # Files are cut alike on any cluster, so that a seed always draws the same rows.
    "spark.sql.files.minPartitionNum": "8",
    "spark.sql.legacy.javaCharsets": "true",
    "spark.sql.csv.parser.columnPruning.enabled": "false",
}


@dataclass
class _Running:
    driver: Driver
    started: Future[None]
    users: int = 0
    task_memory: int = 0  # known once the workers have been checked


_changed = threading.Condition()
_running: _Running | None = None


@contextmanager
def connected(connection: Connection, progress: Progress = silent) -> Iterator[Cluster]:
    """Work for another connection waits its turn, and then replaces the session."""
    check_installation()
    connection.expanded_settings()
    running = _join(connection, progress)
    try:
        with ExitStack() as cleanup:
            cluster = Cluster(connection, _session(running, progress), cleanup)
            running.task_memory = running.task_memory or _check_workers(cluster, progress)
            yield cluster
    except Exception as error:
        if is_from_spark(error):
            raise explained(error, connection) from None
        raise
    finally:
        with _changed:
            running.users -= 1
            _changed.notify_all()


def automatic_budget() -> int:
    """Bytes for each task. Only while connected."""
    assert _running is not None
    return _running.task_memory


def disconnect() -> None:
    """Stop Spark once no work is using it. It starts again when needed."""
    with _changed:
        _changed.wait_for(lambda: _running is None or not _running.users)
        _stop()


@atexit.register
def _stop() -> None:
    global _running
    if _running is not None and not isinstance(_running.driver, _Borrowed):
        _running.driver.stop()
        wait([_running.started], timeout=MASTER_SECONDS)
    _running = None


class _Borrowed(Driver):
    """A session that the user's script started, and will stop."""

    def start(self) -> None:
        from pyspark.sql import SparkSession

        self.session = SparkSession.builder.getOrCreate()
        if (master := self.session.sparkContext.master) != self.connection.master:
            raise InputError(f"Spark is already running on {master}. Connect to that master, or stop it first.")


def _join(connection: Connection, progress: Progress) -> _Running:
    global _running
    from pyspark import SparkContext

    while True:
        progress(0)
        with _changed:
            if _running is not None and not _serves(_running, connection):
                if _running.users:
                    _changed.wait(0.1)
                    continue
                _stop()
            if _running is None:
                driver = (_Borrowed if SparkContext._active_spark_context else Driver)(connection)
                _running = _Running(driver, in_background(driver.start))
            _running.users += 1
            return _running


def _serves(running: _Running, connection: Connection) -> bool:
    return running.driver.connection == connection and (not running.started.done() or running.driver.is_alive)


def _session(running: _Running, progress: Progress) -> Any:
    driver, master = running.driver, running.driver.connection.master
    while not running.driver.is_launched and not wait([running.started], timeout=0.1).done:
        progress(0)
    silence = unreachable(master, f"it did not answer as a Spark master in {MASTER_SECONDS} seconds")
    patience = with_deadline(progress, MASTER_SECONDS, silence) if master.startswith("spark:") else progress
    try:
        while not wait([running.started], timeout=0.1).done:
            patience(0)
        running.started.result()
    except Exception as error:
        if error is silence or (running.started.done() and error is running.started.exception()):
            with _changed:
                if _running is running:
                    _stop()
        if isinstance(error, InputError):
            raise InputError(driver.connection.without_secrets(str(error))) from None
        raise
    for name, value in _FOR_READING.items():
        driver.session.conf.set(name, driver.connection.settings.get(name, value))
    return driver.session


def _check_workers(cluster: Cluster, progress: Progress) -> int:
    """Returns the memory that a task can count on."""

    def probe(_: int) -> tuple[str | None, int]:
        # Nested, so that it travels as code: a worker without the add-on can run it and say so.
        __import__("orangecontrib.forests.cluster")
        import psutil
        import pyarrow  # noqa: F401

        installed = None
        with suppress(PackageNotFoundError):
            installed = version("Orange3-Forests")
        return installed, psutil.virtual_memory().total // psutil.cpu_count() // 2

    idle = InputError(
        f"No Spark worker took up the work in {WORKER_SECONDS} seconds. Check that the cluster has free cores and "
        "spark.executor.memory to spare, and that its workers can reach this computer (spark.driver.host)."
    )
    tasks = cluster.context.parallelize(range(cluster.slots), cluster.slots).map(probe)
    found = cluster.run(tasks.collect, with_deadline(lambda _: progress(0), WORKER_SECONDS, idle))
    ours = probe(0)[0]
    if theirs := next((each for each, _ in found if each and ours and each != ours), None):
        raise InputError(
            f"A Spark worker has Orange3-Forests {theirs}, and this is {ours}. Run {INSTALL}=={ours} there."
        )
    return min(_container_memory(cluster), *(memory for _, memory in found))


def _container_memory(cluster: Cluster) -> int:
    """YARN and Kubernetes end an executor whose Python tasks outgrow its overhead."""
    if not cluster.connection.master.startswith(("yarn", "k8s")):
        return 2**62
    conf = cluster.context._jsc.sc().conf()
    overhead = conf.getSizeAsMb("spark.executor.memoryOverhead", "384") * 2**20
    return max(2**26, overhead // conf.getInt("spark.executor.cores", 1) - 2**30)
