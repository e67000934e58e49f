"""`vaws detect brute-force`, on a cluster. DIR must be where all executors can read and write.

spark-submit --properties-file conf/standalone.properties jobs/brute_force.py FILE... --out DIR
"""

import typer

from vaws_spark.cli.detect import brute_force

if __name__ == "__main__":
    typer.run(brute_force)
