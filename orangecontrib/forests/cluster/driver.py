"""Starting and stopping Spark's Java process."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from ..engine.errors import InputError
from .connection import Connection, may_be_secret

LOOPBACK = "127.0.0.1"
INSTALL = 'pip install "Orange3-Forests[spark]"'

_AUTOMATIC = {
    "spark.app.name": "Orange3-Forests",
    "spark.driver.memory": "2g",
    "spark.driver.maxResultSize": "0",  # results are fetched in portions
    "spark.executor.memoryOverhead": "4g",  # on YARN and Kubernetes, the room for Python
    "spark.python.worker.memory": "4g",  # a worker that has grown past this sends even small sums through the disk
    "spark.buffer.size": str(2**20),  # records are blocks of rows, of about this size
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.sql.catalogImplementation": "in-memory",
    # With any lower limit Spark measures the batch after every row. Sources limit the rows instead.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
}
_GET_JAVA = "Install Java 17 or 21 (for example from adoptium.net), or point JAVA_HOME to it, and start Orange again."


def check_installation() -> None:
    if not find_spec("pyspark") or not find_spec("pyarrow"):
        raise InputError(f"Spark is not installed. Run {INSTALL}, and start Orange again.")
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        raise InputError(f"Spark needs Java, which was not found{f' in {home}' if home else ''}. {_GET_JAVA}")


def unreachable(master: str, cause: object) -> InputError:
    return InputError(
        f"Cannot reach the Spark master {master}: {cause}. Check the address on the master's web page, "
        "and that the master is running."
    )


def own_address(connection: Connection) -> str | None:
    """Where executors can reach this computer. Spark itself would try a dead master for a minute."""
    if connection.is_local:
        return LOOPBACK
    if not connection.master.startswith("spark://"):
        return None
    for master in connection.master.removeprefix("spark://").split(","):
        try:
            url = urlsplit(f"//{master}")
            with socket.create_connection((url.hostname, url.port or 7077), timeout=5) as probe:
                return probe.getsockname()[0]
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
    raise unreachable(connection.master, cause)


class Driver:
    """`start` blocks. `stop` may be called meanwhile, from another thread."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.session: Any = None
        self._gateway: Any = None
        self._stopped = False

    @property
    def is_launched(self) -> bool:
        return self._gateway is not None

    def start(self) -> None:
        from pyspark import SparkConf, SparkContext
        from pyspark.sql import SparkSession

        address = own_address(self.connection)
        settings = _AUTOMATIC | {"spark.master": self.connection.master}
        if address is not None:
            settings |= {"spark.driver.host": address, "spark.driver.bindAddress": address}
        if self.connection.is_local:
            settings["spark.authenticate"] = "true"  # keeps out the computer's other users
            settings["spark.shuffle.compress"] = "false"  # there is no network to spare
        if sys.platform != "darwin" or address != LOOPBACK:  # macOS cannot safely fork once its frameworks are loaded
            settings["spark.python.daemon.module"] = f"{__package__}.daemon"
        given = self.connection.expanded_settings()
        settings |= given
        # Other users can read a command line, so secrets go through the gateway instead.
        public = [(n, v) for n, v in settings.items() if n not in given or "Options" in n or not may_be_secret(n, v)]
        self._gateway = _launch(SparkConf(False).setAll(public), address)
        if self._stopped:
            self.stop()
            return
        context = SparkContext(conf=SparkConf(False).setAll(list(settings.items())), gateway=self._gateway)
        default = sys.executable if address == LOOPBACK else context.pythonExec
        context.pythonExec = settings.get("spark.pyspark.python", default)
        self.session = SparkSession(context)

    @property
    def is_alive(self) -> bool:
        with suppress(Exception):  # a dead gateway raises errors of many kinds
            return not self.session.sparkContext._jsc.sc().isStopped()
        return False

    def stop(self) -> None:
        """End the Java process as well: its memory and class path cannot be changed while it runs."""
        from pyspark import SparkContext
        from pyspark.sql import SparkSession

        self._stopped = True
        if self._gateway is None:
            return
        if self.session is not None:
            with suppress(Exception):
                self.session.stop()
        self._gateway.shutdown()
        if (process := self._gateway.proc) is not None:
            process.stdin.close()  # its sign to exit
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        if SparkContext._gateway is self._gateway:
            SparkContext._gateway = SparkContext._jvm = SparkContext._active_spark_context = None
            SparkSession._instantiatedSession = SparkSession._activeSession = None


def _launch(conf: Any, address: str | None) -> Any:
    from pyspark.java_gateway import launch_gateway

    # Without this Java looks up the computer's name, and listens on whatever address that has.
    binds = address is not None and "SPARK_LOCAL_IP" not in os.environ
    if binds:
        os.environ["SPARK_LOCAL_IP"] = str(address)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            hidden = getattr(subprocess, "CREATE_NO_WINDOW", 0)
            return launch_gateway(conf, {"stdout": log, "stderr": log, "creationflags": hidden})
        except RuntimeError as error:
            log.seek(0)
            lines = [line.strip() for line in log if line.strip() and not line.startswith(("\t", "WARNING"))]
            said = " ".join(lines[:2])[:300]
            raise InputError(f"Spark did not start: {said} Check the Spark settings. {_GET_JAVA}") from error
        finally:
            if binds:
                del os.environ["SPARK_LOCAL_IP"]
