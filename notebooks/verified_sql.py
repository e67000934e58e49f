# Databricks notebook source
# MAGIC %md
# MAGIC # Verified SQL, and the report
# MAGIC Every stage of a query runs on two machines, and so does every write.
# MAGIC
# MAGIC On Databricks this needs dedicated compute, and a `home` that all executors can reach.

# COMMAND ----------

import tempfile

import vaws_spark as vaws

spark = globals().get("spark") or vaws.local_cluster(executors=5)
home = tempfile.mkdtemp(prefix="vaws-notebook-")  # on a cluster: a volume, or a bucket's URL

orders = spark.range(100_000).selectExpr("id", "id % 4 AS shop", "id % 90 + 10 AS price")
shops = spark.createDataFrame(
    enumerate(["Accra", "Lima", "Oslo", "Pune"]), "shop long, city string"
)
orders.createOrReplaceTempView("orders")
shops.createOrReplaceTempView("shops")

# COMMAND ----------

revenue = vaws.sql(
    spark, "SELECT city, sum(price) AS revenue FROM orders JOIN shops USING (shop) GROUP BY city"
)
revenue.orderBy("city").show()

# COMMAND ----------

# MAGIC %md The plan shows where the query is cut into stages, and how each is checked.

# COMMAND ----------

revenue.explain()

# COMMAND ----------

# MAGIC %md A write is published only once another machine has read its files back.

# COMMAND ----------

revenue.write.mode("overwrite").format("delta").save(f"{home}/revenue")

# COMMAND ----------

# MAGIC %md What cannot be verified is refused, before it runs.

# COMMAND ----------

try:
    vaws.sql(spark, "DELETE FROM orders WHERE price > 50")
except vaws.UnsupportedOperationError as error:
    print(error)

# COMMAND ----------

vaws.controller(spark).report()
