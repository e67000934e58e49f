"""Run a file of SQL statements over named tables, verified.

spark-submit --properties-file conf/standalone.properties --master URL jobs/sql.py FILE NAME=PATH...
"""

import argparse
import re
import sys
from pathlib import Path

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

import vaws_spark as vaws

_QUOTED = r"""[rR]'[^']*'|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`"""
_COMMENT = r"--[^\n]*|/\*.*?\*/"


def statements(text: str) -> list[str]:
    """Split at the semicolons that are not in quotes or comments."""
    pieces = re.findall(rf"(?:{_COMMENT}|{_QUOTED}|\w+|[^;])+", text, re.DOTALL)
    return [piece for piece in pieces if re.sub(_COMMENT, "", piece, flags=re.DOTALL).strip()]


def table(argument: str) -> tuple[str, str, str]:
    if not (found := re.fullmatch(r"(\w+)=(?:(parquet|delta):)?(.+)", argument)):
        raise argparse.ArgumentTypeError(f"{argument!r} is not NAME=PATH or NAME=delta:PATH")
    return found[1], found[2] or "parquet", found[3]


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a file of SQL statements, verified.")
    parser.add_argument("file", type=Path, help="UTF-8, with statements separated by semicolons")
    parser.add_argument("tables", nargs="*", type=table, metavar="NAME=[delta:]PATH")
    parser.add_argument("--output", help="a new Parquet directory for the last statement's rows")
    parser.add_argument("--rows", type=int, default=20, help="how many rows of a query to print")
    arguments = parser.parse_args()
    try:
        script = statements(arguments.file.read_text("utf-8-sig"))
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {arguments.file} as UTF-8 text: {error}")
    if not script:
        parser.error(f"{arguments.file} has no statement")

    with SparkSession.builder.appName("vaws-sql").getOrCreate() as spark:
        for name, format, path in arguments.tables:
            spark.read.load(path, format).createOrReplaceTempView(name)
        for number, statement in enumerate(script, 1):
            result = vaws.sql(spark, statement)
            if arguments.output and number == len(script):
                vaws.verify(result).write.parquet(arguments.output)
            elif result.columns:
                result.show(arguments.rows, truncate=False)
        print(vaws.controller(spark).report())


if __name__ == "__main__":
    try:
        main()
    except (vaws.VawsError, PySparkException) as error:
        sys.exit(f"Error: {error}")
