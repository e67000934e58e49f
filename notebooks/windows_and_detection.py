# Databricks notebook source
# MAGIC %md
# MAGIC # Sliding windows, and finding a port scan
# MAGIC Events are stored once, in Delta. Each window is computed as it closes, verified.
# MAGIC
# MAGIC This needs the `delta` extra. On Databricks it needs dedicated compute, and a `home` that
# MAGIC all executors can reach.

# COMMAND ----------

import tempfile

import vaws_spark as vaws
from vaws_spark import detect, windows

spark = globals().get("spark") or vaws.local_cluster(executors=5)
home = tempfile.mkdtemp(prefix="vaws-notebook-")  # on a cluster: a volume, or a bucket's URL

# COMMAND ----------

# MAGIC %md Twenty minutes of web traffic, and one source that tries 150 ports.

# COMMAND ----------

noon = "unix_timestamp(timestamp'2026-01-01 12:00:00Z')"
web = spark.range(12_000).selectExpr(
    f"timestamp_seconds({noon} + id / 10) AS time", "'10.0.0.' || id % 50 AS source", "443L AS port"
)
scan = spark.range(150).selectExpr(
    f"timestamp_seconds({noon} + 500 + id) AS time", "'203.0.113.66' AS source", "id AS port"
)

# COMMAND ----------

# MAGIC %md A runner works in the background. Running this cell again replaces it.

# COMMAND ----------

flows = vaws.WindowTable(spark, f"{home}/flows", window="10m", slide="1m")
totals = windows.Aggregate(events=windows.count(), sources=windows.count_distinct("source"))
runner = flows.start(totals, f"{home}/totals")

# COMMAND ----------

flows.ingest(web, "web")
print(runner.catch_up())

# COMMAND ----------

# MAGIC %md The scan arrives late, and corrects the windows that it belongs to.

# COMMAND ----------

flows.ingest(scan, "scan")
print(runner.catch_up())
runner.stop()
runner.results().orderBy("window_start").show(5)

# COMMAND ----------

for incident in detect.port_scans(100).find(spark, flows.events(), out=home).incidents:
    print(f"{incident.source} touched {incident.peak} ports in ten minutes.")
