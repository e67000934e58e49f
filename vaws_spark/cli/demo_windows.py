"""`vaws demo windows`: a port scan in generated traffic, and an executor that hides it."""

import logging
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from vaws_spark import detect
from vaws_spark.api import controller, local_cluster
from vaws_spark.cli.findings import table

_LIAR, _SCANNER = "1", "203.0.113.66"
_FLOWS, _PROBES, _THRESHOLD = 60_000, 120, 100
_NOON = 1_767_268_800


def run() -> None:
    logging.getLogger("vaws_spark").setLevel(logging.ERROR)  # the report says it better
    print(f"An hour of traffic: {_FLOWS:,} flows, among which {_SCANNER} probes {_PROBES} ports.")
    print(
        f"Starting 3 executors. Executor {_LIAR} will drop all that it sees of the scan.\n",
        flush=True,
    )
    with local_cluster(3) as spark:
        liar, scanner = _LIAR, _SCANNER
        is_kept = F.udf(lambda source: source != scanner or Path.cwd().name != liar, "boolean")
        flows = _traffic(spark).where(is_kept("source"))
        seen = flows.where(F.col("source") == _SCANNER).select("port").distinct().count()
        verdict = "an alarm" if seen > _THRESHOLD else "NO ALARM"
        print(f"Plain Spark sees {seen} of the ports. With a threshold of {_THRESHOLD}: {verdict}.")
        print("Verified, in windows of 10 minutes that slide by 1:\n", flush=True)
        print(table(detect.port_scans(_THRESHOLD).find(spark, flows).incidents, "ports"))
        control = controller(spark)
        print(f"\n{control.report()}\n\nExcluded: executor {', '.join(sorted(control.excluded))}.")


def _traffic(spark: SparkSession) -> DataFrame:
    """The probes are spread over all partitions, and fall within four minutes."""
    is_probe = f"id % {_FLOWS // _PROBES} = 0"
    return spark.range(0, _FLOWS, 1, 12).selectExpr(
        f"{_NOON} + if({is_probe}, 1500 + id * 240 / {_FLOWS}, pmod(hash(id), 3600)) AS time",
        f"if({is_probe}, '{_SCANNER}', concat('192.0.2.', pmod(hash(id, 1), 250))) AS source",
        f"if({is_probe}, 1 + id div {_FLOWS // _PROBES}, array(22, 53, 80, 443)[id % 4]) AS port",
    )
