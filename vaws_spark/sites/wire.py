"""Calling a site over Arrow Flight, and carrying our errors across."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyarrow import flight
from pydantic import ValidationError

from vaws_spark import errors
from vaws_spark.errors import SiteDownError, SiteError, VawsError
from vaws_spark.sites.catalogue import Catalogue
from vaws_spark.sites.messages import Message

logger = logging.getLogger("vaws_spark.sites")

_KINDS = {name: kind for name, kind in vars(errors).items() if name.endswith("Error")}
_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    # A machine that vanishes closes no connection. Servers allow a ping every five minutes.
    ("grpc.keepalive_time_ms", 310_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.use_local_subchannel_pool", 1),  # or a site that has come back would still seem down
]


class Peer:
    def __init__(self, catalogue: Catalogue, site: str) -> None:
        self.site, self._address = site, catalogue.sites[site].address
        self._authority = catalogue.authority and catalogue.home / catalogue.authority

    def call(self, action: str, message: Message, timeout: float = 60) -> bytes:
        with self._connection(timeout) as (client, options):
            results = client.do_action((action, message.encoded()), options)
            return b"".join(result.body.to_pybytes() for result in results)

    @contextmanager
    def stream(self, action: str, message: Message, timeout: float) -> Iterator[Any]:
        """A stream that breaks off raises, so one that ends is whole."""
        with self._connection(timeout) as (client, options):
            reader = client.do_get(
                flight.Ticket(f"{action} ".encode() + message.encoded()), options
            )
            try:
                yield reader
            finally:
                reader.cancel()

    @contextmanager
    def _connection(self, timeout: float) -> Iterator[tuple[Any, Any]]:
        roots = self._authority.read_bytes() if self._authority else None
        client = flight.FlightClient(self._address, tls_root_certs=roots, generic_options=_OPTIONS)
        try:
            yield client, flight.FlightCallOptions(timeout=max(timeout, 0.001))
        except flight.FlightError as error:
            raise self._rebuilt(error) from None
        finally:
            client.close()

    def _rebuilt(self, error: Any) -> VawsError:
        if error.extra_info and error.extra_info.startswith(b'{"vaws"'):
            kind, text, site = json.loads(error.extra_info)["vaws"]
            known: type[VawsError] = _KINDS.get(kind, SiteError)
            return SiteDownError(text, site) if site else known(text)
        if isinstance(error, flight.FlightTimedOutError):
            return SiteError(f"{self.site} did not answer before the timeout.")
        cause = re.sub(r"^.*?with message: |\. gRPC client debug.*|\. Detail:.*", "", str(error))
        return SiteDownError(
            f"{self.site} cannot be reached at {self._address} ({cause:.300}).", self.site
        )


@contextmanager
def errors_for_the_caller(site: str) -> Iterator[None]:
    """Flight would send a traceback, and what that might hold is not the caller's to see."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            error = SiteError(f"The request is not valid: {first['msg']}, at {first['loc']}.")
        elif not isinstance(error, VawsError):
            logger.exception("A request failed.")
            error = SiteError(f"{site} failed with {type(error).__name__}. Its log says more.")
        logger.info("Refused or failed: %s", error)
        details = [type(error).__name__, f"{error!s:.1500}", getattr(error, "site", None)]
        raise flight.FlightServerError("vaws", json.dumps({"vaws": details}).encode()) from None
