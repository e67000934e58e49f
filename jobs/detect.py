"""Any `vaws detect` command, on a cluster. DIR must be where all executors can read and write.

spark-submit --properties-file conf/standalone.properties jobs/detect.py COMMAND FILE... --out DIR
"""

from vaws_spark.cli.detect import app

if __name__ == "__main__":
    app()
