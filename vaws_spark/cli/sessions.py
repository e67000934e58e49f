"""The session that a command works in."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from py4j.protocol import Py4JError
from pyspark.sql import SparkSession

from vaws_spark import api
from vaws_spark.cluster.local import LocalCluster
from vaws_spark.errors import ClusterError, ConfigurationError


def session(local_conf: Mapping[str, str]) -> SparkSession:
    """The one that spark-submit has set up, or else a local cluster."""
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        return SparkSession.builder.getOrCreate()
    return api.local_cluster(conf=local_conf)


def for_a_site(executors: int, properties: Path | None) -> SparkSession:
    """With no cluster to use, Spark runs within the site's own JVM."""
    if properties and executors:
        raise ConfigurationError("Give --executors or --properties-file, and not both.")
    if properties:
        return submitted(["--properties-file", str(properties)])
    conf = {
        "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
        "spark.log.level": "ERROR",
    }
    if executors:
        return api.local_cluster(executors, conf)
    return (
        session(conf)
        if "PYSPARK_GATEWAY_PORT" in os.environ
        else LocalCluster.start(0, conf | {"spark.master": "local[*]"})
    )


def submitted(options: Sequence[str]) -> SparkSession:
    """As spark-submit would start it with these options."""
    quiet = ["--conf", "spark.ui.showConsoleProgress=false", "--conf", "spark.log.level=ERROR"]
    os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join([*quiet, *options, "pyspark-shell"])
    os.environ.setdefault("PYSPARK_DRIVER_PYTHON", sys.executable)
    print("Starting Spark. A master that does not answer gets a minute.", file=sys.stderr)
    try:
        return SparkSession.builder.appName("vaws").getOrCreate()
    except (Py4JError, RuntimeError) as error:
        cause = getattr(error, "java_exception", error)
        raise ClusterError(
            f"Spark did not start ({cause}). Check the master's URL, spark.authenticate and its "
            "secret, and that Java is 17 or later."
        ) from error
