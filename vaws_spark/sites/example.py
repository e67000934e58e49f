"""An example to start from: three sites on loopback, with made-up data."""

import os
import socket
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vaws_spark.errors import ConfigurationError
from vaws_spark.sites.keys import key_path, make_key

QUERY = """SELECT region, count(*) AS positives
FROM patients JOIN results ON results.patient = patients.id JOIN postcodes USING (postcode)
WHERE is_positive GROUP BY region ORDER BY region"""

_PATIENTS, _RESULTS, _POSTCODES = 20_000, 100_000, 300_000
_CATALOGUE = """\
format = 1

# Data goes only to sites at its own level or above. Level 0 is public.
[sites.clinic]
address = "grpc://127.0.0.1:{ports[0]}"  # or grpc+tls://HOST:PORT
level = 2
coordinates = [40.44, -79.99]
keys = ["{clinic}"]

[sites.lab]
address = "grpc://127.0.0.1:{ports[1]}"
level = 2
coordinates = [39.95, -75.17]
keys = ["{lab}"]

[sites.cloud]
address = "grpc://127.0.0.1:{ports[2]}"
level = 0
coordinates = [39.04, -77.49]
keys = ["{cloud}"]

# A measured link takes the place of the estimate from the distance.
[[links]]
between = ["clinic", "lab"]
latency_ms = 8
mbps = 200

[users.analyst]
site = "clinic"  # which leads the user's queries, and gets their answers
keys = ["{analyst}"]

[tables.patients]
level = 1
replicas = {{ clinic = "data/patients.parquet" }}
rows = {rows[0]}

[tables.patients.columns]
id = "bigint"
postcode = {{ type = "string", bytes = 10 }}
name = {{ type = "string", level = 2, sites = ["clinic"] }}

[tables.results]
level = 2
sites = ["clinic", "lab"]
replicas = {{ lab = "data/results.parquet" }}
rows = {rows[1]}
time = "taken"  # for results[RANGE 7 DAYS]

[tables.results.columns]
patient = {{ type = "bigint", distinct = {rows[0]} }}
taken = "timestamp"
is_positive = "boolean"

[tables.postcodes]
level = 0
replicas = {{ cloud = "data/postcodes.parquet" }}
rows = {rows[2]}

[tables.postcodes.columns]
postcode = {{ type = "string", bytes = 10 }}
region = {{ type = "string", distinct = 4, bytes = 9 }}
"""


def init(directory: str | os.PathLike[str]) -> Path:
    """Write keys, data, a query and a catalogue, and return the catalogue's path."""
    home = Path(directory)
    names = "catalogue.toml", "query.sql", "keys", "data"
    if taken := [name for name in names if (home / name).exists()]:
        raise ConfigurationError(f"{home / taken[0]} exists already. Choose another directory.")
    (home / "data").mkdir(parents=True)
    for name, table in _tables().items():
        pq.write_table(table, home / f"data/{name}.parquet")
    public = {name: make_key(key_path(home, "site", name)) for name in ("clinic", "lab", "cloud")}
    public["analyst"] = make_key(key_path(home, "user", "analyst"))
    text = _CATALOGUE.format(ports=free_ports(3), rows=(_PATIENTS, _RESULTS, _POSTCODES), **public)
    (home / "query.sql").write_text(QUERY + "\n")
    (path := home / "catalogue.toml").write_text(text)
    return path


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def _tables() -> dict[str, pa.Table]:
    dice, ids = np.random.default_rng(0), np.arange(_PATIENTS)
    codes = (100_000 + np.arange(_POSTCODES)).astype(str)
    ages = dice.integers(0, 30 * 86_400, _RESULTS).astype("timedelta64[s]")
    taken = pa.array(
        (np.datetime64("now") - ages).astype("datetime64[us]"), pa.timestamp("us", "UTC")
    )
    patients = {"id": ids, "postcode": dice.choice(codes, _PATIENTS)}
    results = {"patient": dice.choice(ids, _RESULTS), "taken": taken}
    regions = dice.choice(["east", "north", "south", "west"], _POSTCODES)
    return {
        "patients": pa.table(patients | {"name": np.char.add("patient ", ids.astype(str))}),
        "results": pa.table(results | {"is_positive": dice.random(_RESULTS) < 0.05}),
        "postcodes": pa.table({"postcode": codes, "region": regions}),
    }
