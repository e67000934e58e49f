"""A site's intermediate results, each of which lasts only as long as its query."""

import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from vaws_spark.errors import SiteDownError

Block = Callable[[], pa.RecordBatchReader]


@dataclass
class Lease:
    directory: Path
    expires: float
    blocks: dict[str, Block] = field(default_factory=dict)
    users: int = 0  # fragments that are writing there


class Blocks:
    def __init__(self, scratch: Path, site: str) -> None:
        self._scratch, self._site = scratch, site
        self._leases: dict[str, Lease] = {}
        self._lock = threading.Lock()

    @contextmanager
    def lease(self, query: str, expires: float) -> Iterator[Lease]:
        with self._lock:
            if query not in self._leases:
                self._leases[query] = Lease(Path(tempfile.mkdtemp(dir=self._scratch)), expires)
            lease = self._leases[query]
            lease.users += 1
        try:
            yield lease
        finally:
            with self._lock:
                lease.users -= 1
                self._clear_if_over(query, lease)

    def read(self, query: str, name: str) -> pa.RecordBatchReader:
        lease = self._leases.get(query)
        if not lease or name not in lease.blocks:
            raise SiteDownError(f"{self._site} has restarted, and lost a result.", self._site)
        return lease.blocks[name]()

    def end(self, query: str) -> None:
        with self._lock:
            if lease := self._leases.pop(query, None):
                self._clear_if_over(query, lease)

    def expiring(self, by: float) -> list[str]:
        with self._lock:
            return [query for query, lease in self._leases.items() if lease.expires <= by]

    def _clear_if_over(self, query: str, lease: Lease) -> None:
        if not lease.users and self._leases.get(query) is not lease:
            shutil.rmtree(lease.directory, ignore_errors=True)
