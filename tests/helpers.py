"""Shared by tests, and imported by their executors."""

import json
import os
import time
from collections import Counter
from operator import add
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import vaws_spark as vaws

WORDS = [f"w{n * n % 211}" for n in range(4000)]
COUNTS = Counter(WORDS)


def me():
    """The id of the executor that this runs on."""
    return Path.cwd().name


def count_words(sc, partitions=20):
    pairs = vaws.verify(sc.parallelize(WORDS, partitions)).map(lambda word: (word, 1))
    return pairs.reduceByKey(add, partitions).collectAsMap()


def executors_used_by_plain_job(sc):
    def where(_):
        time.sleep(0.3)  # long enough for a slot that is still being cleared to get a task too
        return Path.cwd().name

    return set(sc.parallelize(range(18), 18).map(where).collect())


def executions(control):
    return sum(row.executions for row in control.report().executors)


def is_first(directory, name="first"):
    """True for exactly one caller among all processes."""
    try:
        os.mkdir(Path(directory, name))
    except FileExistsError:
        return False
    return True


def note(directory, text):
    with Path(directory, "notes").open("a") as file:
        file.write(f"{text}\n")


def notes(directory):
    path = Path(directory, "notes")
    return path.read_text().splitlines() if path.exists() else []


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def ui(sc, resource):
    """Ask the REST API behind the Spark UI."""
    port = sc.uiWebUrl.rsplit(":", 1)[1]
    url = f"http://127.0.0.1:{port}/api/v1/applications/{sc.applicationId}/{resource}"
    with build_opener(ProxyHandler({})).open(url) as response:
        return json.load(response)
