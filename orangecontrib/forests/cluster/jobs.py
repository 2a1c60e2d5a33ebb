"""Running work on Spark: with progress and cancelling, and with failures in plain words."""

import logging
import re
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from ..engine.errors import InputError
from ..engine.work import Progress, silent
from .connection import Connection
from .driver import INSTALL

Result = TypeVar("Result")
#: Stand-ins for pyspark's classes, which are imported only when Spark is used.
Rdd: TypeAlias = Any
Frame: TypeAlias = Any
Broadcast: TypeAlias = Any

_MORE_MEMORY = "Lower the memory for each task, or raise spark.executor.memory and spark.driver.memory."
_EXPLANATIONS = {
    r"InputError: (.*)": "{}",
    r"No module named '([\w.]+)'": f"The Spark workers' Python lacks '{{}}'. Run {INSTALL} on every worker, "
    "or name a Python that has the add-on in the setting spark.pyspark.python.",
    r'Cannot run program "([^"]+)"': "The Spark workers have no '{}'. Name their Python in spark.pyspark.python.",
    r"(Python in worker has different version.*?), PySpark": "{}. Set spark.pyspark.python to one that matches.",
    r"(?:FileNotFoundException|FILE_NOT_EXIST).*?(\w+:/\S*\w)": "Spark cannot find {}. Every worker must see it.",
    r"PATH_NOT_FOUND\] Path does not exist: (?:file:)?(.*?)\.(?: SQLSTATE|\n|$)": "Spark cannot find {}. Has it moved?",
    r"FileNotFoundError: .*?'(.+?)'": "Spark cannot find {}. Every worker must see it.",
    r'No FileSystem for scheme "(\w+)"': "Spark cannot read {}: paths. Add their connector in spark.jars.packages.",
    r"ClassNotFoundException: (?:Class )?(\S+)": "Spark lacks {}. Add its connector in spark.jars.packages.",
    r"(OutOfMemoryError|MemoryError)": f"Spark ran out of memory. {_MORE_MEMORY}",
    r"(Python worker exited unexpectedly)": f"A Spark task crashed, most likely for lack of memory. {_MORE_MEMORY}",
    r"(No space left on device)": "A disk that Spark writes to is full. Free some space, or set spark.local.dir.",
    r"(barrier stage|barrier ResultStage)": "Boosting needs all its Spark workers from start to end. Try again.",
}


@dataclass(frozen=True)
class Cluster:
    """A session for the length of one piece of work. What it keeps or shares is released afterwards."""

    connection: Connection
    session: Any
    cleanup: ExitStack

    @property
    def context(self) -> Any:
        return self.session.sparkContext

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        context = self.context._jsc.sc()
        return max(1, context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile()))

    def keep(self, rows: Rdd) -> Rdd:
        """On the executors' disks, which leaves their memory to the tasks."""
        from pyspark import StorageLevel

        self._afterwards(rows.unpersist)
        return rows.persist(StorageLevel.DISK_ONLY)

    def share(self, value: Any) -> Broadcast:
        shared = self.context.broadcast(value)
        self._afterwards(shared.destroy)
        return shared

    def deal(self, pairs: Rdd, n_tasks: int) -> Rdd:
        """Send each (number, value) to the task of that number."""
        dealt = pairs.partitionBy(n_tasks, int)
        self._afterwards(dealt.cleanShuffleDependencies)
        return dealt

    def _afterwards(self, release: Callable[[], object]) -> None:
        def try_to_release() -> None:
            with suppress(Exception):  # Spark may be gone, and then so is what it held
                release()

        self.cleanup.callback(try_to_release)

    def run(self, action: Callable[[], Result], progress: Progress = silent) -> Result:
        """Call something that starts Spark jobs. If `progress` raises, they are cancelled."""
        group, share = uuid.uuid4().hex, 0.0

        def in_group() -> Result:
            self.context.setJobGroup(group, "Orange3-Forests", interruptOnCancel=True)
            self.context._jvm.SparkSession.setActiveSession(self.session._jsparkSession)  # or its settings are ignored
            return action()

        progress(0)
        outcome = in_background(in_group)
        try:
            while not wait([outcome], timeout=0.2).done:
                progress(share := max(share, self._share_done(group)))
        except BaseException:
            with suppress(Exception):
                self.context._jsc.sc().cancelJobGroupAndFutureJobs(group)
            raise
        return outcome.result()

    def wait_until_idle(self, seconds: float = 5) -> None:
        tracker, end = self.context._jsc.sc().statusTracker(), time.monotonic() + seconds
        while time.monotonic() < end and any(each.numRunningTasks() for each in tracker.getExecutorInfos()):
            time.sleep(0.05)

    def _share_done(self, group: str) -> float:
        tracker = self.context.statusTracker()
        jobs = filter(None, map(tracker.getJobInfo, tracker.getJobIdsForGroup(group)))
        stages = filter(None, (tracker.getStageInfo(stage) for job in jobs for stage in job.stageIds))
        shares = [min(1, stage.numCompletedTasks / max(1, stage.numTasks)) for stage in stages]
        return sum(shares) / max(1, len(shares))


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """On a thread that cannot keep Python from exiting."""
    outcome: Future[Result] = Future()

    def settle() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=settle, daemon=True, name="forests-spark").start()
    return outcome


def with_deadline(progress: Progress, seconds: float, refusal: Exception) -> Progress:
    end = time.monotonic() + seconds

    def check(share: float) -> None:
        if time.monotonic() > end:
            raise refusal
        progress(share)

    return check


def is_from_spark(error: BaseException) -> bool:
    return type(error).__module__.startswith(("pyspark", "py4j")) or isinstance(error, ConnectionError)


def explained(error: BaseException, connection: Connection) -> InputError:
    """Spark wraps a cause in pages of stack traces."""
    text = connection.without_secrets(str(error))
    logging.getLogger(__name__).debug(text)
    for pattern, explanation in _EXPLANATIONS.items():
        if found := re.search(pattern, text):
            return InputError(explanation.format(found[1]))
    if isinstance(error, ConnectionError) or type(error).__name__ in ("Py4JError", "Py4JNetworkError"):
        return InputError("Spark has stopped. Try again; if it stops again, raise spark.driver.memory.")
    causes = re.findall(r"(?m)^(?:Caused by: |: )?[\w.]*(?:Error|Exception): (\S.*)", text)
    return InputError(f"Spark failed: {(causes[-1] if causes else text.strip().splitlines()[0])[:400]}")
