"""`vaws doctor`, with just the settings that your jobs get.

spark-submit --properties-file conf/standalone.properties jobs/doctor.py
"""

import typer

from vaws_spark.cli.doctor import doctor

if __name__ == "__main__":
    typer.run(doctor)
