"""`vaws detect port-scan`, on a cluster. DIR must be where all executors can read and write.

spark-submit --properties-file conf/standalone.properties jobs/port_scan.py FILE... --out DIR
"""

import typer

from vaws_spark.cli.detect import port_scan

if __name__ == "__main__":
    typer.run(port_scan)
