"""Count words, verified.

spark-submit --properties-file conf/standalone.properties jobs/wordcount.py INPUT [OUTPUT]
"""

import argparse
import sys
from operator import add

from pyspark.sql import SparkSession

import vaws_spark as vaws


def main() -> None:
    parser = argparse.ArgumentParser(description="Count words, verified.")
    parser.add_argument("input", help="text files, as a path or glob that all executors can read")
    parser.add_argument("output", nargs="?", help="a new directory for word<TAB>count lines")
    parser.add_argument("--top", type=int, default=20, help="how many of the commonest to print")
    arguments = parser.parse_args()

    with SparkSession.builder.appName("vaws-wordcount").getOrCreate() as spark:
        lines = vaws.verify(spark.sparkContext.textFile(arguments.input))
        counts = lines.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add)
        if arguments.output:
            counts.map(lambda pair: f"{pair[0]}\t{pair[1]}").saveAsTextFile(arguments.output)
        for word, count in counts.takeOrdered(arguments.top, key=lambda pair: (-pair[1], pair[0])):
            print(f"{word}\t{count}")
        print(f"\n{vaws.controller(spark).report()}")


if __name__ == "__main__":
    try:
        main()
    except vaws.VawsError as error:
        sys.exit(f"Error: {error}")
