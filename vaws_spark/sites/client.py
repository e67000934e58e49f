"""What a user calls. All goes through the user's own site, which leads the query."""

import os
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pydantic import ValidationError

from vaws_spark.errors import ConfigurationError, VawsError
from vaws_spark.sites import keys
from vaws_spark.sites.catalogue import Catalogue
from vaws_spark.sites.gate import purpose
from vaws_spark.sites.messages import Presented, Query, Receipt
from vaws_spark.sites.planning.costs import Planner
from vaws_spark.sites.planning.planner import Plan, plan
from vaws_spark.sites.server import RECEIPT
from vaws_spark.sites.tokens import Signer
from vaws_spark.sites.waiting import first_done, started
from vaws_spark.sites.wire import Peer

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Source = Catalogue | str | os.PathLike[str]

_GRACE_SECONDS = 30  # for the site to say why it gave up


@dataclass(frozen=True)
class Answer:
    table: pa.Table
    receipt: Receipt

    def to_dataframe(self, spark: "SparkSession") -> "DataFrame":
        names = self.table.column_names  # which may repeat
        rows = self.table.rename_columns([f"c{number}" for number in range(len(names))])
        return spark.createDataFrame(rows).toDF(*names)


def explain(
    catalogue: Source,
    sql: str,
    *,
    user: str | None = None,
    planner: Planner = "latency",
) -> Plan:
    """The plan that the user's site would choose. No site need be running."""
    known = Catalogue.load(catalogue)
    return plan(known, sql, known.users[known.choose("user", user)].site, planner=planner)


def query(catalogue: Source, sql: str, *, user: str | None = None, **options: Any) -> Answer:
    """Run one query, with a token that is made for it. The options are those of `Client.query`."""
    return Client(catalogue, user).query(sql, **options)


class Client:
    """It needs the user's private key, or else a delegation `token` from `login`."""

    def __init__(
        self, catalogue: Source, user: str | None = None, *, token: str | None = None
    ) -> None:
        self._catalogue = Catalogue.load(catalogue)
        self._user, self._token = self._catalogue.choose("user", user), token
        self._site = Peer(self._catalogue, self._catalogue.users[self._user].site)

    def query(
        self,
        sql: str,
        *,
        planner: Planner = "latency",
        now: datetime | None = None,
        timeout: float = 3600,
    ) -> Answer:
        """`now` is where each [RANGE ...] ends, and `timeout` is in seconds."""
        try:
            request = Query(sql=sql, planner=planner, now=now and now.astimezone(), timeout=timeout)
        except ValidationError as error:
            first = error.errors()[0]
            raise ConfigurationError(f"{first['loc'][0]}: {first['msg']}.") from None
        request.token = self._new_token() if self._token is None else self._token
        request.id = secrets.token_hex(16)
        try:
            table = first_done([started(self._fetch, request)], lambda: None).result()
        except KeyboardInterrupt:
            with suppress(VawsError):
                self._site.call("give up", Presented(token=request.id), _GRACE_SECONDS)
            raise
        receipt = Receipt.model_validate_json(table.schema.metadata[RECEIPT])
        return Answer(table.replace_schema_metadata(), receipt)

    def login(self) -> str:
        """Get a delegation token, which lasts a day, and use it from now on."""
        self._token = self._new_token()
        return self._token

    def renew(self) -> str:
        """For another day, up to a week from the login. It needs the user's key."""
        self._token = self._ask("renew", self._token or "")
        return self._token

    def cancel(self) -> None:
        """For good, with all its renewals and running queries."""
        self._site.call("cancel", Presented(token=self._token or ""))

    @cached_property
    def _signer(self) -> Signer:
        return Signer(f"user:{self._user}", keys.identity(self._catalogue, "user", self._user))

    def _fetch(self, request: Query) -> pa.Table:
        with self._site.stream("query", request, request.timeout + _GRACE_SECONDS) as stream:
            return stream.read_all()

    def _new_token(self) -> str:
        return self._ask("login", "")

    def _ask(self, action: str, token: str) -> str:
        proof = self._signer.prove(self._site.site, purpose(action, token))
        return self._site.call(action, Presented(token=token, proof=proof)).decode()
