"""`vaws demo`: the same word count, plain and verified, with a liar among the executors."""

import logging
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle
from operator import add
from pathlib import Path

from pyspark import RDD

from vaws_spark.api import controller, local_cluster, verify
from vaws_spark.audit.report import printable
from vaws_spark.errors import ConfigurationError
from vaws_spark.testing.faults import Faults

_EXECUTORS = 5
_PARTITIONS = 20
_LIAR = "2"


def run(files: list[Path]) -> None:
    logging.getLogger("vaws_spark").setLevel(logging.ERROR)  # the report says it better
    with tempfile.TemporaryDirectory(prefix="vaws-demo-") as directory:
        truth = _split_and_count(files, Path(directory))
        source = (
            f"{len(files)} file{'s' * (len(files) > 1)}" if files else "Python's language reference"
        )
        _say(f"Counting the {truth.total():,} words of {source}.")
        _say(
            f"Starting {_EXECUTORS} executors. Executor {_LIAR} will silently drop 1 word in 50.\n"
        )
        with local_cluster(_EXECUTORS) as spark:
            lines = spark.sparkContext.textFile(directory, 1)
            drop_words = Faults(spark).step("drop", _LIAR)

            def count_words(lines: RDD[str]) -> Counter[str]:
                words = lines.flatMap(str.split).mapPartitionsWithIndex(drop_words)
                return Counter(words.map(lambda word: (word, 1)).reduceByKey(add, 5).collectAsMap())

            _compare("Plain Spark", count_words(lines), truth)
            _compare("Verified", count_words(verify(lines)), truth)
            control = controller(spark)
            _say(f"\n{control.report()}\n")
            if not control.excluded:
                _say(f"Executor {_LIAR} was given no words to drop. Try a longer text.")
                return
            probe = spark.sparkContext.parallelize(range(_PARTITIONS), _PARTITIONS)
            used = sorted(set(probe.map(lambda _: os.path.basename(os.getcwd())).collect()))
            _say(f"Excluded: executor {', '.join(sorted(control.excluded))}.")
            _say(f"A plain job now runs only on executors {', '.join(used)}.")


def _split_and_count(files: list[Path], directory: Path) -> Counter[str]:
    """Deal the lines into one file for each partition, and count them in plain Python."""
    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        paths = [directory / f"part-{number}" for number in range(_PARTITIONS)]
        parts = cycle([stack.enter_context(path.open("w", encoding="utf-8")) for path in paths])
        for line in _lines(files):
            words = line.replace("\ufeff", " ").split()
            counts.update(words)
            for start in range(0, len(words), 100):
                print(*words[start : start + 100], file=next(parts))
    if not counts:
        raise ConfigurationError(f"There are no words in {', '.join(map(str, files))}.")
    return counts


def _lines(files: list[Path]) -> Iterator[str]:
    if not files:
        from pydoc_data.topics import topics

        yield from "\n".join(topics.values()).splitlines()
    for file in files:
        try:
            with file.open(encoding="utf-8-sig") as text:
                yield from text
        except UnicodeDecodeError as error:
            raise ConfigurationError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error


def _compare(label: str, counts: Counter[str], truth: Counter[str]) -> None:
    verdict = "right: every count equals plain Python's"
    if short := truth - counts:
        ((word, lost),) = short.most_common(1)
        verdict = (
            f"WRONG, with no error: {len(short):,} counts are short, such as "
            f'"{printable(word[:40])}" ({truth[word] - lost:,} of {truth[word]:,})'
        )
    elif counts != truth:
        verdict = "WRONG, with no error: some counts are too high"
    _say(f"{label + ':':<13}{counts.total():>9,} words  {verdict}")


def _say(text: str) -> None:
    print(text, flush=True)
