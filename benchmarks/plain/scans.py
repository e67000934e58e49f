"""What `vaws detect port-scan` finds, in plain Spark: python scans.py FLOWS."""

import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()
flows = spark.read.csv(sys.argv[1], "time timestamp, source string, port int", header=True)
windows = flows.groupBy(F.window("time", "10 minutes", "1 minute"), "source")
ports = windows.agg(F.count_distinct("port").alias("ports")).where("ports > 100")
print(ports.groupBy("source").max("ports").collect())
