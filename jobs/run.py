"""Run an unchanged PySpark script with each action and write verified, or else refused.

spark-submit --properties-file conf/standalone.properties jobs/run.py SCRIPT [ARGUMENT...]
"""

import argparse
from pathlib import Path

from vaws_spark.protection.programs import run_script


def main() -> None:
    parser = argparse.ArgumentParser(description="Run an unchanged PySpark script, verified.")
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script")
    given = parser.parse_args()
    if not given.script.is_file():
        parser.error(f"there is no file {given.script}; in cluster mode, ship it with --files")
    run_script(given.script, given.arguments)


if __name__ == "__main__":
    main()
