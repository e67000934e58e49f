# Databricks notebook source
# MAGIC %md
# MAGIC # Catching a liar
# MAGIC One executor will drop a few records and report success. Spark cannot tell. We can.
# MAGIC
# MAGIC This needs three machines and, on Databricks, dedicated compute. Where there is no `spark`,
# MAGIC it starts five executors on this machine.

# COMMAND ----------

import vaws_spark as vaws
from vaws_spark.testing.faults import Faults

spark = globals().get("spark") or vaws.local_cluster(executors=5)
vaws.doctor(spark)

# COMMAND ----------

# MAGIC %md The step below does nothing on most executors. On one, it drops a record in 50.

# COMMAND ----------

faults = Faults(spark)
liar = faults.executors[0]
partitions = 4 * spark.sparkContext.defaultParallelism
numbers = spark.sparkContext.parallelize(range(100_000), partitions)
numbers = numbers.mapPartitionsWithIndex(faults.step("drop", liar))

print(f"Plain Spark counts {numbers.count():,} of 100,000.")

# COMMAND ----------

print(f"Verified, it counts {vaws.verify(numbers).count():,}.")

# COMMAND ----------

# MAGIC %md The report says who lied, who contradicted it, and how the answers differed.

# COMMAND ----------

control = vaws.controller(spark)
print(f"Excluded: {sorted(control.excluded)}")
control.report()

# COMMAND ----------

# MAGIC %md The fault was ours, so let the executor work again.

# COMMAND ----------

if liar in control.excluded:
    control.pardon(liar)
