"""The TPC-H tables and queries, made on the spot by tpchgen-cli and DuckDB's extension."""

import subprocess
import sysconfig
from importlib.resources import files
from pathlib import Path

import duckdb
from pyspark.sql import SparkSession


def generate(directory: Path, scale: float) -> list[Path]:
    """A Parquet file for each table, unless it is there."""
    generator = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
    command = [str(generator), "parquet", f"--scale-factor={scale}", f"--output-dir={directory}"]
    subprocess.run(command, check=True, capture_output=True)
    return sorted(directory.glob("*.parquet"))


def load_tables(spark: SparkSession, directory: Path, scale: float) -> None:
    """Register each table as a temporary view."""
    for table in generate(directory, scale):
        spark.read.parquet(str(table)).createOrReplaceTempView(table.stem)


def queries() -> dict[int, str]:
    (extension,) = Path(str(files("duckdb_extension_tpch"))).rglob("*.duckdb_extension")
    with duckdb.connect() as database:
        database.load_extension(str(extension))
        return dict(database.sql("SELECT query_nr, query FROM tpch_queries()").fetchall())
