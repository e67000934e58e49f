"""One site: a SparkSession behind an Arrow Flight server."""

import logging
import math
import os
import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

import pyarrow as pa
from pyarrow import flight

from vaws_spark.errors import ConfigurationError, SiteDownError, SiteError
from vaws_spark.sites import keys
from vaws_spark.sites.blocks import Blocks
from vaws_spark.sites.catalogue import Catalogue, is_loopback
from vaws_spark.sites.gate import Gate
from vaws_spark.sites.messages import Fetch, Presented, Query, Run
from vaws_spark.sites.spent import Spent
from vaws_spark.sites.tokens import Signer, Verifier
from vaws_spark.sites.waiting import started
from vaws_spark.sites.wire import errors_for_the_caller

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

logger = logging.getLogger("vaws_spark.sites")

RECEIPT = b"vaws.receipt"  # in the metadata of an answer's schema
_SWEEP_SECONDS, _STOP_SECONDS = 5, 10
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd")

FilePath = str | os.PathLike[str]


def serve(
    catalogue: Catalogue | FilePath, site: str, spark: "SparkSession", **options: Any
) -> "SiteServer":
    """Start to serve in the background, until `stop`. The options are those of `Setup`."""
    return SiteServer(Setup(catalogue, site, **options), spark)


class Setup:
    """All that can be checked before Spark has taken time to start."""

    def __init__(
        self,
        catalogue: Catalogue | FilePath,
        site: str,
        *,
        bind: str = "127.0.0.1",
        certificate: FilePath | None = None,
        private_key: FilePath | None = None,
        state: FilePath | None = None,
    ) -> None:
        """`state` holds cancellations and intermediate results. Executors must share it."""
        self.catalogue = Catalogue.load(catalogue)
        self.site = self.catalogue.choose("site", site)
        address = urlsplit(self.catalogue.sites[site].address)
        has_tls = address.scheme == "grpc+tls"
        if not has_tls and not is_loopback(bind):
            raise ConfigurationError(
                f"Listening on {bind} needs TLS. Make sites.{site}.address grpc+tls://..., and "
                "give a certificate and its private key."
            )
        if (bool(certificate), bool(private_key)) != (has_tls, has_tls):
            raise ConfigurationError(
                f"sites.{site}.address is {address.scheme}://, so give "
                f"{'both a certificate and' if has_tls else 'neither a certificate nor'} its key."
            )
        pair = [Path(each).read_bytes() for each in (certificate, private_key) if each]
        self.certificates = [tuple(pair)] if has_tls else []
        self.location = f"{address.scheme}://{f'[{bind}]' if ':' in bind else bind}:{address.port}"
        self.identity = keys.identity(self.catalogue, "site", site)
        self.state = Path(state or self.catalogue.home / "state").resolve() / site


class SiteServer(flight.FlightServerBase):  # type: ignore[misc]
    def __init__(self, setup: Setup, spark: "SparkSession") -> None:
        from vaws_spark.sites.engine import Engine  # a client has no need to import PySpark
        from vaws_spark.sites.worker import Worker

        catalogue, site, self._scratch = setup.catalogue, setup.site, setup.state / "scratch"
        setup.state.mkdir(0o700, parents=True, exist_ok=True)
        self.signer = Signer(f"site:{site}", setup.identity)
        spent = Spent(setup.state / "spent.sqlite", time.time)
        self._gate = Gate(catalogue, site, self.signer, Verifier(catalogue), spent)
        self._worker = Worker(
            self._gate, Engine(spark, catalogue, site), Blocks(self._scratch, site)
        )
        self._leading = WeakValueDictionary[str, threading.Event]()
        self._is_ready, self._is_stopping = threading.Event(), threading.Event()
        self.location, self.verifies = setup.location, self._worker.engine.verifies
        try:
            super().__init__(setup.location, tls_certificates=setup.certificates)
        except pa.ArrowException as error:
            raise SiteError(
                f"Cannot listen on {setup.location}. Is the port taken, or the certificate bad?"
            ) from error
        shutil.rmtree(self._scratch, ignore_errors=True)  # only now: it may have been another's
        self._scratch.mkdir(0o700)
        self._is_ready.set()
        threading.Thread(target=self._sweep, name="vaws-sweeper", daemon=True).start()

    def stop(self) -> None:
        """End all queries, and delete what they left."""
        self._is_stopping.set()
        for query in self._worker.blocks.expiring(math.inf):
            self._worker.end(query)
        wait([started(self.shutdown)], _STOP_SECONDS)  # a peer that hangs could hold it for ever
        shutil.rmtree(self._scratch, ignore_errors=True)

    def __exit__(self, *_: object) -> None:
        self.stop()

    def do_action(self, context: Any, action: Any) -> Iterator[bytes]:
        self._is_ready.wait()
        with errors_for_the_caller(self._gate.site), self._unless_stopping():
            result = self._act(action.type, action.body.to_pybytes(), context)
        yield result

    def do_get(self, context: Any, ticket: Any) -> Any:
        self._is_ready.wait()
        with errors_for_the_caller(self._gate.site), self._unless_stopping():
            action, _, body = ticket.ticket.partition(b" ")
            if action != b"query":
                rows = self._worker.read(Fetch.model_validate_json(body))
                return flight.RecordBatchStream(rows, _COMPRESSED)
            answer = self._lead(Query.model_validate_json(body), context)
            return flight.RecordBatchStream(answer, _COMPRESSED)

    def _lead(self, query: Query, context: Any) -> pa.Table:
        from vaws_spark.sites import leader

        def is_abandoned() -> bool:
            return context.is_cancelled() or self._is_stopping.is_set() or is_given_up.is_set()

        is_given_up = self._leading[query.id] = threading.Event()
        table, receipt = leader.answer(self._worker, query, is_abandoned)
        return table.replace_schema_metadata({RECEIPT: receipt.encoded()})

    def _act(self, action: str, body: bytes, context: Any) -> bytes:
        if action == "run":
            return self._worker.run(Run.model_validate_json(body), context.is_cancelled).encoded()
        request, gate = Presented.model_validate_json(body), self._gate
        if action in ("login", "renew"):
            return (gate.login if action == "login" else gate.renew)(request).encode()
        if action == "cancel":
            gate.cancel(request)
        elif action == "give up":
            if request.token and (is_given_up := self._leading.get(request.token)):
                is_given_up.set()
        elif action == "end":
            self._worker.end(gate.ending(request))
        else:
            raise SiteError(f"There is no action {action!r:.40}.")
        return b""

    @contextmanager
    def _unless_stopping(self) -> Iterator[None]:
        """Whatever fails because the site is stopping, a replica may still do."""
        try:
            yield
        except Exception:
            if self._is_stopping.is_set():
                raise SiteDownError(f"{self._gate.site} is stopping.", self._gate.site) from None
            raise

    def _sweep(self) -> None:
        while not self._is_stopping.wait(_SWEEP_SECONDS):
            self._gate.spent.forget_expired()
            for query in self._worker.blocks.expiring(time.time()):
                self._worker.end(query)
