"""A standalone Spark master and two workers on loopback, for the benchmark and the tests."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pyspark

from orangecontrib.forests.cluster import Connection, disconnect


def wait_until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def kill(process):
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


@contextmanager
def standalone_cluster(folder):
    home, port = Path(pyspark.__file__).parent, free_port()
    url, processes = f"spark://127.0.0.1:{port}", []
    environment = os.environ | {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",  # also for their web pages, which cannot be switched off
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_DAEMON_MEMORY": "256m",
        "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1",
    }

    def start(kind, ready, *arguments):
        log = folder / f"{len(processes)}.log"
        command = [
            home / "bin/spark-class",
            f"org.apache.spark.deploy.{kind}",
            "--host",
            "127.0.0.1",
            "--webui-port",
            "0",
        ]
        with log.open("w") as output:
            processes.append(
                psutil.Popen([*command, *arguments], env=environment, stdout=output, stderr=subprocess.STDOUT)
            )
        return lambda: ready in log.read_text()

    try:
        wait_until(start("master.Master", "ALIVE", "--port", str(port)))
        options = ["--cores", "1", "--memory", "1g", "--work-dir"]
        for is_ready in [start("worker.Worker", "Successfully registered", *options, folder / n, url) for n in "ab"]:
            wait_until(is_ready)
        settings = {
            "spark.executor.memory": "600m",
            "spark.cores.max": "2",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
        }
        yield SimpleNamespace(connection=Connection(url, settings), workers=processes[1:])
        disconnect()
    finally:
        for process in processes:
            kill(process)
