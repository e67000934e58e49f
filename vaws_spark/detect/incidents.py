"""Joining the consecutive windows in which a source was over the threshold."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from vaws_spark.storage.places import Place

logger = logging.getLogger("vaws_spark")


@dataclass(frozen=True)
class Incident:
    id: str  # from the kind, the source and the start, so it stays the same as the incident grows
    kind: str
    source: str
    peak: int
    peak_start: datetime  # of the first window with that count
    start: datetime
    end: datetime
    windows: int


class Herald:
    """Passes on each state of each incident at least once, across restarts and failed calls."""

    def __init__(self, path: Place, callback: Callable[[Incident], object]) -> None:
        self._path, self._callback = path, callback
        self._told = set(path.read_bytes().decode().splitlines()) if path.exists() else set()

    def tell(self, found: Iterable[Incident]) -> None:
        known = len(self._told)
        for incident in found:
            if (state := f"{incident.id} {incident.peak} {incident.windows}") not in self._told:
                try:
                    self._callback(incident)
                except Exception:
                    logger.exception("The callback failed for the incident %s.", incident.id)
                    continue
                self._told.add(state)
        if len(self._told) > known:
            self._path.write_bytes("\n".join(self._told).encode())


def incidents(
    kind: str, hits: Iterable[tuple[str, datetime, datetime, int]], slide: timedelta
) -> list[Incident]:
    """`hits` are sources, each with a window's bounds and its count. The worst comes first."""
    found: list[Incident] = []
    for source, start, end, count in sorted(hits):
        last = found[-1] if found else None
        if last and last.source == source and last.end + slide == end:
            peak = (count, start) if count > last.peak else (last.peak, last.peak_start)
            found[-1] = replace(
                last, peak=peak[0], peak_start=peak[1], end=end, windows=last.windows + 1
            )
        else:
            name = hashlib.sha256(f"{kind}\n{source}\n{start.isoformat()}".encode()).hexdigest()
            found.append(Incident(name[:16], kind, source, count, start, start, end, 1))
    return sorted(found, key=lambda each: (-each.peak, each.start, each.source))
