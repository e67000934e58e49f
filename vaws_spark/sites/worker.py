"""Running fragments: pull the inputs, compute, and hold the result for the site that it is for."""

import logging
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from vaws_spark.sites import policy
from vaws_spark.sites.blocks import Block, Blocks
from vaws_spark.sites.engine import Engine
from vaws_spark.sites.gate import Gate, purpose
from vaws_spark.sites.labels import Label
from vaws_spark.sites.messages import Fetch, Fragment, Ran, Run, Shipment
from vaws_spark.sites.planning.sizes import SIEVE_RATE
from vaws_spark.sites.tokens import Claims
from vaws_spark.sites.waiting import first_done, started
from vaws_spark.sites.wire import Peer
from vaws_spark.sketches import BloomFilter

logger = logging.getLogger("vaws_spark.sites")

_ROWS_PER_GROUP = 1 << 19


@dataclass(frozen=True)
class Worker:
    gate: Gate
    engine: Engine
    blocks: Blocks

    def run(self, request: Run, has_hung_up: Callable[[], bool]) -> Ran:
        task = self.gate.task(request)
        try:
            return self._run(request, task)
        finally:
            if has_hung_up():  # the leader has died, so nobody else will end its query
                self.end(task["query"])

    def _run(self, request: Run, task: Claims) -> Ran:
        gate, fragment = self.gate, request.fragment
        query, tokens = task["query"], {n: request.grants.get(n, "") for n in fragment.needs}
        grants = {name: gate.grant(token, query, name) for name, token in tokens.items()}
        labels = [(_maker(g), Label.of(g["level"], g["sites"])) for g in grants.values()]
        label = policy.label_of(fragment, gate.catalogue, task["leader"], labels)
        text = policy.checked_sql(fragment)
        logger.info("Running %s of the query %s, for %s.", fragment.name, query, fragment.to)

        with self.blocks.lease(query, task["exp"]) as lease:
            self._require_running(query)
            paths = {name: lease.directory / uuid.uuid4().hex for name in tokens}
            pulls = {started(self._pull, tokens[n], grants[n], paths[n]) for n in tokens}
            received = []
            while pulls:
                pulls.remove(pull := first_done(pulls, lambda: self._require_running(query)))
                received.append(pull.result())
            inputs = {name: (paths[name], pq.read_schema(paths[name])) for name in fragment.inputs}
            verifies = self.engine.verifies
            with self.engine.result(fragment, text, inputs, query) as rows:
                made = _stored(rows, fragment, lease.directory / uuid.uuid4().hex)
            if sieve := fragment.sieve_in:
                keys = BloomFilter.from_bytes(pq.read_table(paths[sieve.block])[0][0].as_py())
                sifted = partial(_sifted, made[fragment.name][0], sieve.column, keys)
                made[fragment.name] = sifted, fragment.to
            self._require_running(query)
            issued = {}
            for name, (block, recipient) in made.items():
                # It is known by its token, so a later fragment cannot put another in its place.
                lease.blocks[key := uuid.uuid4().hex] = block
                issued[name] = gate.block_token(task, name, key, recipient, label)
        return Ran(grants=issued, received=received, is_verified=verifies)

    def read(self, request: Fetch) -> pa.RecordBatchReader:
        claims = self.gate.fetch(request)
        return self.blocks.read(claims["query"], claims["jti"])

    def end(self, query: str) -> None:
        self.gate.note_end(query)
        self.blocks.end(query)
        self.engine.cancel(query)

    @contextmanager
    def pulling(self, token: str, grant: Claims) -> Iterator[pa.RecordBatchReader]:
        signer, maker = self.gate.signer, _maker(grant)
        proof = signer.prove(maker, purpose("fetch", token))
        request = Fetch(token=token, proof=proof, block=grant["block"])
        peer = Peer(self.gate.catalogue, maker)
        with peer.stream("fetch", request, grant["exp"] - signer.clock()) as stream:
            yield pa.RecordBatchReader.from_batches(stream.schema, (c.data for c in stream))

    def _pull(self, token: str, grant: Claims, path: Path) -> Shipment:
        size = 0
        with self.pulling(token, grant) as reader, pq.ParquetWriter(path, reader.schema) as file:
            for batch in reader:
                self.gate.require_running(grant["query"])
                file.write(batch, _ROWS_PER_GROUP)
                size += batch.nbytes
        return Shipment(source=_maker(grant), target=self.gate.site, bytes=size)

    def _require_running(self, query: str) -> None:
        """It may have ended since its token was checked, and nobody would end it again."""
        if self.gate.has_ended(query):
            self.blocks.end(query)
        self.gate.require_running(query)


def _stored(rows: DataFrame, fragment: Fragment, path: Path) -> dict[str, tuple[Block, str]]:
    """Each block, with the site that it is for."""
    if fragment.is_answer:  # whose order matters, and whose names may repeat
        answer = rows.toDF(*(f"c{n}" for n in range(len(rows.columns)))).toArrow()
        return {fragment.name: (answer.to_reader, fragment.to)}
    rows.write.parquet(f"file:{path}")
    files = ds.dataset(path, to_arrow_schema(rows.schema, timezone="UTC"))
    made: dict[str, Any] = {fragment.name: (lambda: files.scanner().to_reader(), fragment.to)}
    if sieve := fragment.sieve_out:
        keys = BloomFilter(2 * SIEVE_RATE, capacity=64)  # a filter's first part has half its rate
        content = keys.add(files.to_table([sieve.column])[0]).to_bytes()
        made[fragment.sieve_name] = pa.table({"sieve": [content]}).to_reader, sieve.to
    return made


def _sifted(block: Block, column: str, keys: BloomFilter) -> pa.RecordBatchReader:
    """As it is sent, so that executors need not call Python."""
    rows = block()
    batches = (batch.filter(keys.contains(batch[column])) for batch in rows)
    return pa.RecordBatchReader.from_batches(rows.schema, batches)


def _maker(grant: Claims) -> str:
    return str(grant["iss"]).removeprefix("site:")
