"""Watch a Kafka topic for port scans. Its messages are JSON, with a time, a source and a port.

spark-submit --properties-file conf/standalone.properties \\
    --packages org.apache.spark:spark-sql-kafka-0-10_2.13:4.2.0 jobs/kafka_scans.py BROKER TOPIC DIR
"""

import argparse

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from vaws_spark import detect


def main() -> None:
    parser = argparse.ArgumentParser(description="Watch a Kafka topic for port scans, verified.")
    parser.add_argument("broker", help="host:port")
    parser.add_argument("topic")
    parser.add_argument("out", help="a directory that all executors share")
    parser.add_argument("--threshold", type=int, default=100)
    arguments = parser.parse_args()

    with SparkSession.builder.appName("vaws-kafka-scans").getOrCreate() as spark:
        options = {"kafka.bootstrap.servers": arguments.broker, "subscribe": arguments.topic}
        messages = spark.readStream.load(format="kafka", startingOffsets="earliest", **options)
        flow = F.from_json(F.col("value").cast("string"), "time string, source string, port int")
        flows = messages.select(flow.alias("flow")).select("flow.*")
        detector = detect.port_scans(arguments.threshold)
        detector.watch(flows, arguments.out, on_incident=lambda i: print(i, flush=True)).wait()


if __name__ == "__main__":
    main()
