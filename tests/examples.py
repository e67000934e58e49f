"""The examples in the docs, and the files that they mention."""

import gzip
import re
import shlex
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from helpers import WORDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCANNER, GUESSER = "203.0.113.66", "192.0.2.7"
PROBES = [{"time": 1_767_268_800 + n, "source": SCANNER, "port": n + 1} for n in range(120)]

ETL = """
import sys
from pyspark.sql import SparkSession

with SparkSession.builder.appName("etl").config("spark.etl.own", "kept").getOrCreate() as spark:
    words = spark.read.parquet("orders/").groupBy("word").count()
    words.write.parquet(sys.argv[1])
    print(spark.conf.get("spark.etl.own"), words.rdd.map(lambda row: row[1]).sum())
"""
SQL = """-- it's a script; with two queries
CREATE TEMPORARY VIEW counts AS SELECT word, count(*) n FROM orders GROUP BY word;
SELECT concat(sum(n), ';') total FROM counts;
FROM counts; /* the end; */
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(program=None):
    """Each distinct command, as its words."""
    text = "\n".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    found = dict.fromkeys(tuple(shlex.split(line, comments=True)) for line in text.splitlines())
    return [list(words) for words in found if words and program in (None, words[0])]


def fill(directory):
    for name in "books", "orders", "monday":
        (directory / name).mkdir()
    for name in "jobs", "conf":
        (directory / name).symlink_to(ROOT / name)
    (directory / "books/one.txt").write_text("\n".join(WORDS))
    pq.write_table(pa.table({"word": WORDS}), directory / "orders/one.parquet")
    flows = pa.Table.from_pylist(PROBES).rename_columns(["ts", "source", "port"])
    pq.write_table(flows.append_column("bytes", flows["port"]), directory / "monday/one.parquet")
    zeek = "#separator \\x09\n#fields\tts\tid.orig_h\tid.resp_p\torig_bytes\n" + "".join(
        "{time}\t{source}\t{port}\t60\n".format(**probe) for probe in PROBES
    )
    (directory / "conn.log").write_text(zeek)
    (directory / "conn.log.gz").write_bytes(gzip.compress(zeek.encode()))
    with gzip.open(directory / "flows.csv.gz", "wt") as file:
        file.write("time,source,port\n2026-01-01 12:00:00,192.0.2.1,80\n")
    failure = f"Jan  1 10:00:00 gate sshd[1]: Failed password for root from {GUESSER} port 4 ssh2\n"
    (directory / "auth.log").write_text(failure * 21)
    (directory / "report.sql").write_text(SQL)
    (directory / "etl.py").write_text(ETL)
