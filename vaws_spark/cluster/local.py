"""A throwaway cluster of real executor processes on this machine."""

import atexit
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from vaws_spark.cluster import ambient
from vaws_spark.cluster.runtime import spark_environment
from vaws_spark.errors import ClusterError

_START_SECONDS = 300
_STOP_SECONDS = 20
_QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
# Past a minute or so of work, the optimising compiler earns back its cost.
FOR_LONG_WORK = {
    "spark.executor.extraJavaOptions": "-XX:+UseSerialGC",
    "spark.executor.memory": "2g",
}
_NEVER = str(2**31 - 1)
_LOGGING = """
rootLogger.level = {level}
rootLogger.appenderRef.console.ref = console
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d %p %c: %m%n%ex
"""


class LocalCluster(SparkSession):
    """A session in a JVM of its own. `stop` ends all its processes and deletes all its files."""

    _teardown: ExitStack
    arguments: tuple[int, dict[str, str]]

    @classmethod
    def start(cls, executors: int, conf: Mapping[str, str]) -> "LocalCluster":
        with ExitStack() as teardown:
            home = Path(teardown.enter_context(tempfile.TemporaryDirectory(prefix="vaws-")))
            teardown.callback(ambient.swap, ambient.swap(ambient.NOTHING))
            spark_conf = SparkConf(loadDefaults=False).setAll(_settings(home, executors, conf))
            (home / "conf").mkdir()
            level = conf.get("spark.log.level", "WARN")
            (home / "conf/log4j2.properties").write_text(_LOGGING.format(level=level))
            with _environment(spark_environment(home)):
                gateway = _launch(spark_conf, home / "driver.log")
                processes: set[psutil.Process] = set()
                teardown.callback(_end_processes, gateway, processes)
                # If Python is killed, the JVM outlives it just long enough to clean up.
                hooks = gateway.jvm.org.apache.spark.util.ShutdownHookManager
                hooks.registerShutdownDeleteDir(gateway.jvm.java.io.File(str(home)))
                context: Any = SparkContext(conf=spark_conf, gateway=gateway)
            teardown.callback(context.stop)
            # Once Spark has stopped an executor, its Python workers are no longer descendants.
            teardown.callback(lambda: processes.update(_descendants(gateway)))
            _lift_limit_per_host(context._jsc.sc())
            session = cls(context)
            session.arguments = executors, dict(conf)
            session._teardown = teardown.pop_all()
        atexit.register(session.stop)
        return session

    def newSession(self) -> SparkSession:
        return SparkSession(self._sc, self._jsparkSession.newSession())

    def await_executors(self) -> None:
        scheduler = self._jsc.sc().taskScheduler()
        deadline = time.monotonic() + _START_SECONDS
        while (up := scheduler.backend().getExecutorIds().size()) < self.arguments[0]:
            if time.monotonic() > deadline or self._jsc.sc().isStopped():
                raise ClusterError(
                    f"Only {up} of {self.arguments[0]} executors started. Ask for fewer, and "
                    "check any spark.executor.* settings that you passed."
                )
            time.sleep(0.1)

    def stop(self) -> None:
        atexit.unregister(self.stop)
        # Stopping must not disturb another application that is the current one by now.
        other = SparkContext._active_spark_context not in (None, self._sc)
        with ExitStack() as restore:
            if other:
                restore.callback(ambient.swap, ambient.swap(ambient.NOTHING))
            self._teardown.close()


def _settings(home: Path, executors: int, conf: Mapping[str, str]) -> list[tuple[str, str]]:
    jvm_options = f'-XX:-UsePerfData "-Djava.io.tmpdir={home}"'
    cores = conf.get("spark.executor.cores", "1")
    settings = {
        "spark.master": f"local-cluster[{executors},{cores},{2**20}]",
        "spark.app.name": "vaws-local",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.executor.cores": cores,
        "spark.executorEnv.PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "spark.driver.defaultJavaOptions": jvm_options,
        "spark.executor.defaultJavaOptions": jvm_options,
        "spark.driver.extraJavaOptions": _QUICK_START,
        "spark.executor.extraJavaOptions": _QUICK_START,
        "spark.excludeOnFailure.enabled": "true",
        # It is on for liars. Plain failures must not exclude the one host, or its executors.
        "spark.excludeOnFailure.application.maxFailedTasksPerExecutor": _NEVER,
        "spark.excludeOnFailure.stage.maxFailedTasksPerExecutor": _NEVER,
        "spark.excludeOnFailure.task.maxTaskAttemptsPerExecutor": _NEVER,
        "spark.deploy.maxExecutorRetries": "-1",
    }
    return list({**settings, **conf}.items())


def _lift_limit_per_host(context: Any) -> None:
    """Spark refuses this value when it creates its exclude list, but reads it for each stage."""
    context.taskScheduler().healthTrackerOpt()
    context.conf().setIfMissing("spark.excludeOnFailure.task.maxTaskAttemptsPerNode", _NEVER)


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """PySpark starts the JVM with this process's environment, and offers no other."""
    saved = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update({name: saved[name] for name in variables if name in saved})


def _launch(conf: SparkConf, log_path: Path) -> Any:
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        raise ClusterError(
            "This program was started by spark-submit, which chooses the cluster. "
            "Use SparkSession.builder.getOrCreate() in place of vaws.local_cluster()."
        )
    with log_path.open("wb") as log:
        try:
            return launch_gateway(conf, {"stdout": log, "stderr": log})
        except RuntimeError as error:
            output = log_path.read_text(errors="replace")[-2000:]
            raise ClusterError(
                f"Spark did not start. It needs Java 17 or later.\n{output}"
            ) from error


def _descendants(gateway: Any) -> list[psutil.Process]:
    alive = gateway.proc.poll() is None
    return psutil.Process(gateway.proc.pid).children(recursive=True) if alive else []


def _end_processes(gateway: Any, processes: set[psutil.Process]) -> None:
    processes.update(_descendants(gateway))
    gateway.shutdown()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    gateway.proc.kill()
    gateway.proc.communicate()
    deadline = time.monotonic() + _STOP_SECONDS
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
