"""A hardened standalone cluster: three hosts on the loopback range, which lack our package."""

import os
import secrets
import socket
import subprocess
import sysconfig
import venv
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from examples import ROOT
from helpers import eventually

from vaws_spark.cluster.runtime import spark_environment

HOSTS = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@dataclass
class Standalone:
    url: str
    env: dict  # of a client
    properties: Path  # conf/hardened.properties, with a secret


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, log, **options):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


@contextmanager
def start(home):
    """The last host is in another time zone."""
    (home / "python").symlink_to(Path(sysconfig.get_path("purelib"), "pyspark", "python"))
    venv.create(home / "bare", symlinks=True)
    env = {**os.environ, **spark_environment(home), "PYSPARK_PYTHON": str(home / "bare/bin/python")}
    env["SPARK_DAEMON_JAVA_OPTS"] = QUICK
    (properties := home / "hardened.properties").write_text(
        (ROOT / "conf/hardened.properties").read_text()
        + f"spark.authenticate.secret {secrets.token_hex(32)}\n"
        + f"spark.driver.extraJavaOptions {QUICK}\nspark.executor.extraJavaOptions {QUICK}\n"
        + "spark.ui.port 0\nspark.ui.showConsoleProgress false\nspark.sql.shuffle.partitions 6\n"
    )
    url, log = f"spark://127.0.0.1:{(port := free_port())}", home / "127.0.0.1.log"
    with ExitStack() as stack:

        def daemon(role, host, *arguments):
            command = [home / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--host", host]
            command += ["--properties-file", properties, "--webui-port", "0", *arguments]
            own = {"SPARK_LOCAL_IP": host, "SPARK_LOCAL_HOSTNAME": host}
            own |= {"TZ": "JST-9"} if host == HOSTS[-1] else {}
            stack.enter_context(running(command, home / f"{host}.log", env={**env, **own}))

        daemon("master.Master", "127.0.0.1", "--port", str(port))
        assert eventually(lambda: "ALIVE" in log.read_text())
        for host in HOSTS:
            daemon("worker.Worker", host, "--cores", "2", "--memory", "4g", url)
        assert eventually(lambda: log.read_text().count("Registering worker") == 3)
        yield Standalone(url, env, properties)
