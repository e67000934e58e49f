"""A script that knows nothing of verification: python etl.py VISITS OUTPUT."""

import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()
visits = spark.read.parquet(sys.argv[1]).dropDuplicates(["user", "page", "time"]).cache()
for least in 100, 400, 800:
    print(visits.where(F.col("seconds") > least).count())
pages = visits.groupBy("page").agg(F.count_distinct("user").alias("users")).rdd
sections = pages.map(lambda row: (row.page[:7], row.users)).reduceByKey(max)
sections.toDF(["section", "users"]).write.parquet(sys.argv[2])
visits.unpersist()
