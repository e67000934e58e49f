"""`vaws detect heavy-flows --by source`, as one would write it in plain Spark."""

import sys

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

with SparkSession.builder.getOrCreate() as spark:
    schema = "time timestamp, source string, port int, bytes long"
    flows = spark.read.csv(sys.argv[1], schema, header=True)
    sums = flows.groupBy(F.window("time", "10 minutes", "1 minute"), "source").sum("bytes")
    share = F.col("sum(bytes)") / F.sum("sum(bytes)").over(Window.partitionBy("window"))
    assert sums.withColumn("share", share).where("share > 0.01").collect()
