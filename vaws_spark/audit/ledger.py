"""The ledger: a Delta table of attestations, disputes, convictions and pardons."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from vaws_spark.audit.events import Conviction, Event, Pardoned, now
from vaws_spark.audit.journal import Journal
from vaws_spark.audit.report import Report, printable
from vaws_spark.errors import ConfigurationError
from vaws_spark.paths import delta_location

try:
    from deltalake import CommitProperties, DeltaTable, write_deltalake
    from deltalake.exceptions import DeltaError
    from pyarrow import ArrowException
    from pyarrow.compute import field

    from vaws_spark.audit import ledger_rows
except ImportError as error:
    raise ConfigurationError(
        "The ledger needs the package's `delta` extra: pip install '.[delta]'"
    ) from error


@dataclass(frozen=True)
class Reliance:
    """Partitions of a released result for which a domain vouched."""

    time: datetime
    application: str
    job: str
    stage: str
    partitions: int
    others: tuple[str, ...]  # who else vouched for them


class Ledger:
    """Any number of applications can append to one at the same time."""

    def __init__(
        self, path: "str | os.PathLike[str]", storage_options: Mapping[str, str] | None = None
    ) -> None:
        """`storage_options` are deltalake's. By default it takes them from the environment."""
        self.path, self._options = delta_location(path), dict(storage_options or {})

    def exists(self) -> bool:
        is_local = "://" not in self.path
        # Asking deltalake would make the directory.
        return (
            os.path.isdir(f"{self.path}/_delta_log")
            if is_local
            else DeltaTable.is_deltatable(self.path, self._options)
        )

    def convicted(self) -> set[str]:
        """The domains that have been convicted, and not pardoned since."""
        return set(_standing(self._events("conviction", "pardon")))

    def pardon(self, domain: str) -> None:
        """Lift a conviction, for the applications that start from now on."""
        if domain not in (convicted := _standing(self._events("conviction", "pardon"))):
            raise ConfigurationError(
                f"{domain!r} is not convicted in {self.path}. The convicted are: "
                f"{', '.join(map(printable, sorted(convicted))) or 'none'}."
            )
        # The clock that stamped the conviction may be ahead of this one.
        time = max(now(), convicted[domain] + timedelta(microseconds=1))
        self.append("pardon", [Pardoned(domain, time=time)])

    def results_resting_on(self, domain: str) -> list[Reliance]:
        """Which results this domain vouched for, oldest first, and who else did."""
        return [
            Reliance(
                row["time"],
                row["application"],
                row["job"],
                row["stage"],
                row["count"],
                tuple(other for other in row["domains"] if other != domain),
            )
            for row in sorted(self._rows("attestation"), key=lambda row: row["time"])
            if domain in row["domains"]
        ]

    def report(self) -> Report:
        """All applications together, with a row for each domain."""
        journal, events = Journal(kept=None), self._events()
        convicted = _standing(events).keys()
        for event in events:
            journal.tally(event)
        rows = []
        for domain in journal.executions.keys() | journal.failures.keys() | convicted:
            verdict = "pardoned" if domain in journal.pardoned else "clear"
            rows.append(
                journal.row(domain, domain, domain, "convicted" if domain in convicted else verdict)
            )
        return Report.of(journal, "ledger", rows, convicted, trusted=frozenset())

    def graph_frame(self, spark: Any) -> Any:
        """The ledger as a `GraphFrame`. See `audit.graphs`."""
        from vaws_spark.audit.graphs import graph_frame

        return graph_frame(spark, self.report())

    def collusion_groups(self, spark: Any) -> Any:
        """A DataFrame of `id` and `group`, for the domains that shared a wrong answer."""
        from vaws_spark.audit.graphs import collusion_groups

        return collusion_groups(self.graph_frame(spark))

    def append(
        self, application: str, events: Iterable[Event], *, with_samples: bool = False
    ) -> None:
        rows = ledger_rows.to_rows(application, events, with_samples=with_samples)
        write = partial(
            write_deltalake,
            self.path,
            rows,
            mode="append",
            partition_by="kind",
            storage_options=self._options,
        )
        if not self.exists():
            # A retry would define the table a second time, and so fail the appends of others.
            with suppress(DeltaError):
                return write(commit_properties=CommitProperties(max_commit_retries=0))
        return write()

    def _events(self, *kinds: str) -> list[Event]:
        return list(ledger_rows.to_events(self._rows(*kinds)))

    def _rows(self, *kinds: str) -> list[dict[str, Any]]:
        if not self.exists():
            raise ConfigurationError(f"There is no ledger at {self.path}.")
        try:
            table = DeltaTable(self.path, storage_options=self._options)
            if missing := set(ledger_rows.SCHEMA.names) - {f.name for f in table.schema().fields}:
                raise ConfigurationError(f"{self.path} is not a ledger: it has no {min(missing)}.")
            found = table.to_pyarrow_dataset().to_table(
                filter=field("kind").isin(kinds) if kinds else None
            )
        except (DeltaError, ArrowException) as error:
            raise ConfigurationError(f"The ledger {self.path} cannot be read: {error}") from error
        if newer := set(found["format"].to_pylist()) - {ledger_rows.FORMAT}:
            raise ConfigurationError(
                f"{self.path} has rows of format {newer.pop()}, and this release reads "
                f"{ledger_rows.FORMAT}. Upgrade vaws-spark."
            )
        rows: list[dict[str, Any]] = found.to_pylist()
        return rows


def _standing(events: Iterable[Event]) -> dict[str, datetime]:
    """When each domain that has not been pardoned since was last convicted."""
    standing = {}
    for event in events:
        if isinstance(event, Conviction):
            standing[event.domain] = event.time
        elif isinstance(event, Pardoned):
            standing.pop(event.domain, None)
    return standing
